#include "pixels/levels.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/cpu.h"
#include "pixels/color_rows.h"

namespace ii {
namespace {

struct Histogram {
  std::array<uint32_t, 256> counts{};
  int lowest = 0, highest = 255;  // Of the levels that occur.
};

std::array<Histogram, 3> count_levels(Pixels image) {
  std::array<Histogram, 3> channels;
  for (int y = 0; y < image.height; ++y) {
    const uint8_t* pixel = image.data + y * image.stride;
    for (int x = 0; x < image.width; ++x, pixel += 4) {
      const uint32_t color = load<uint32_t>(pixel);
      for (int n = 0; n < 3; ++n) ++channels[n].counts[color >> 8 * n & 255];
    }
  }
  for (Histogram& channel : channels) {
    while (!channel.counts[channel.lowest]) ++channel.lowest;
    while (!channel.counts[channel.highest]) --channel.highest;
  }
  return channels;
}

// `change(channel, level)` is called for each channel's levels in rising order.
template <typename Change>
Levels tabulate(Change change) {
  Levels levels;
  for (int n = 0; n < 3; ++n) {
    for (int level = 0; level < 256; ++level) {
      levels[n][level] = static_cast<uint8_t>(std::clamp<int64_t>(change(n, level), 0, 255));
    }
  }
  return levels;
}

}  // namespace

Levels solarize_levels(double threshold) {
  return tabulate([=](int, int level) { return level < threshold ? level : 255 - level; });
}

Levels solarize_add_levels(int added) {
  return tabulate([=](int, int level) { return level < 128 ? level + added : level; });
}

Levels posterize_levels(int bits) {
  return tabulate([=](int, int level) { return level & 0xFF00 >> std::clamp(bits, 0, 8); });
}

Levels autocontrast_levels(Pixels image) {
  const std::array<Histogram, 3> channels = count_levels(image);
  return tabulate([&](int n, int level) {
    const int lowest = channels[n].lowest, highest = channels[n].highest;
    if (lowest == highest) return level;
    const double scale = 255.0 / (highest - lowest);
    return static_cast<int>(level * scale + -lowest * scale);
  });
}

Levels equalize_levels(Pixels image) {
  const std::array<Histogram, 3> channels = count_levels(image);
  int64_t below[3] = {};
  return tabulate([&](int n, int level) -> int64_t {
    const Histogram& channel = channels[n];
    const int64_t step =
        (int64_t{image.height} * image.width - channel.counts[channel.highest]) / 255;
    if (!step) return level;
    const int64_t result = (step / 2 + below[n]) / step;
    below[n] += channel.counts[level];
    return result;
  });
}

void apply_levels(Pixels in, const Levels& levels, Canvas out) {
  const uint8_t* const tables[] = {levels[0].data(), levels[1].data(), levels[2].data()};
  II_BEST(look_up_levels)(in, tables, out);
}

}  // namespace ii
