#include "pixels/filter_rows.h"

#include "pixels/pixel_lanes.h"

namespace ii::II_ISA {
namespace {

// Red and blue are summed in the two halves of one word.
struct Sums {
  Words red_blue{}, green{};

  void add(Words pixels) {
    red_blue += pixels & 0xFF00FF;
    green += pixels >> 8 & 255;
  }
  Words operator[](int n) const {
    return n == 0 ? red_blue & 0xFFFF : n == 1 ? green : red_blue >> 16;
  }
};

}  // namespace

void sharpen(Pixels in, float factor, Canvas out) {
  for (int y = 0; y < in.height; ++y) {
    std::memcpy(pixel(out, y), pixel(in, y), size_t{4} * in.width);
    if (y == 0 || y == in.height - 1) continue;
    for (int x = 1; x < in.width - 1; x += kLanes) {
      Sums sums;
      for (int n = 0; n < 9; ++n) sums.add(load(pixel(in, y + n / 3 - 1, x + n % 3 - 1)));
      const Words middle = load(pixel(in, y, x));
      store(pixel(out, y, x), from_channels([&](int n) {
              const Ints level = channel(middle, n), total = (Ints)sums[n] + 4 * level + 6;
              return blend(total * 5042 >> 16, level, factor);  // This divides by 13.
            }));
    }
    std::memcpy(pixel(out, y, in.width - 1), pixel(in, y, in.width - 1), 4);
  }
}

void box_row(const uint8_t* const* taps, BoxWeights weights, int width, uint8_t* out) {
  for (size_t at = 0; at < size_t{4} * width; at += sizeof(Words)) {
    Sums inner, outer;
    for (int tap = 1; tap < weights.taps - 1; ++tap) inner.add(load(taps[tap] + at));
    outer.add(load(taps[0] + at));
    outer.add(load(taps[weights.taps - 1] + at));
    store(out + at, from_channels([&](int n) {
            return (Ints)((inner[n] * weights.inner + outer[n] * weights.outer + (1 << 23)) >> 24);
          }));
  }
}

void row_to_floats(const uint8_t* in, int width, size_t plane, float* out) {
  for (int x = 0; x < width; x += kLanes) {
    for (int n = 0; n < 3; ++n)
      store(out + n * plane + x, to_floats(channel(load(in + size_t{4} * x), n)));
  }
}

void convolve_across(const float* in, const float* weights, int taps, int width, size_t plane,
                     float* out) {
  for (int x = 0; x < width; x += kLanes) {
    Floats sums[3] = {};
    for (int tap = 0; tap < taps; ++tap) {
      for (int n = 0; n < 3; ++n) sums[n] += weights[tap] * load<Floats>(in + n * plane + x + tap);
    }
    for (int n = 0; n < 3; ++n) store(out + n * plane + x, sums[n]);
  }
}

void convolve_down(const float* const* rows, const float* weights, int taps, int width,
                   size_t plane, uint8_t* out) {
  for (int x = 0; x < width; x += kLanes) {
    Floats sums[3] = {};
    for (int tap = 0; tap < taps; ++tap) {
      for (int n = 0; n < 3; ++n) sums[n] += weights[tap] * load<Floats>(rows[tap] + n * plane + x);
    }
    store(out + size_t{4} * x,
          from_channels([&](int n) { return clamp(to_ints(sums[n] + 0.5f), 255); }));
  }
}

}  // namespace ii::II_ISA
