#include "augment/inception.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace ii {
namespace {

constexpr int kCropAttempts = 100;

// Philox 4x32-10, seeded and consumed as in TensorFlow's stateless ops, so that tests can hold
// each crop against TensorFlow's own.
class Random {
 public:
  Random(ExampleKey example, uint32_t stream) {
    const Block mixed =
        encrypt({low(example.epoch), low(example.seed), low(example.id), low(example.id >> 32)},
                {0x3EC8F720, 0x02461E29});
    key_ = {mixed[0], mixed[1]};
    counter_ = {0, stream, mixed[2], mixed[3]};
  }

  float between(float from, float to) {
    return static_cast<float>(word() & 0x7FFFFF) / 0x800000 * (to - from) + from;
  }

  int below(size_t count) {
    const uint32_t n = low(count);
    uint32_t drawn = word();
    if (n & (n - 1)) {
      while (drawn < UINT32_MAX % n + 1) drawn = word();
    }
    return static_cast<int>(drawn % n);
  }

 private:
  using Block = std::array<uint32_t, 4>;
  using Key = std::array<uint32_t, 2>;

  static uint32_t low(uint64_t value) { return static_cast<uint32_t>(value); }

  static Block encrypt(Block block, Key key) {
    for (int round = 0; round < 10; ++round) {
      const uint64_t a = uint64_t{0xD2511F53} * block[0], b = uint64_t{0xCD9E8D57} * block[2];
      block = {low(b >> 32) ^ block[1] ^ key[0], low(b), low(a >> 32) ^ block[3] ^ key[1], low(a)};
      key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
    }
    return block;
  }

  uint32_t word() {
    if (used_ == words_.size()) {
      words_ = encrypt(counter_, key_);
      ++counter_[0];
      used_ = 0;
    }
    return words_[used_++];
  }

  Key key_;
  Block counter_, words_{};
  size_t used_ = 4;
};

// Rounds half to even. The cap keeps extreme aspect ratios within the integers.
int64_t nearest(float value) { return std::llrint(std::min(value, 1e9f)); }

// One attempt at a crop. The arithmetic is float32 on purpose: it decides the rounding.
std::optional<Window> propose_crop(const Recipe& recipe, Random& random, int rows, int columns) {
  const float aspect = random.between(recipe.aspect_ratio_range[0], recipe.aspect_ratio_range[1]);
  const float least_area = recipe.area_range[0] * columns * rows;
  const float most_area = recipe.area_range[1] * columns * rows;
  const auto width_of = [aspect](int64_t height) { return nearest(height * aspect); };
  const auto area_of = [&](int64_t height) {
    return static_cast<float>(height * width_of(height));
  };

  int64_t tallest = nearest(std::sqrt(most_area / aspect));
  if (width_of(tallest) > columns) {
    tallest = static_cast<int64_t>((columns + 0.5 - 1e-7) / aspect);
    if (width_of(tallest) > columns) --tallest;
  }
  tallest = std::min<int64_t>(tallest, rows);
  int64_t height = std::min(nearest(std::sqrt(least_area / aspect)), tallest);
  if (height < tallest) height += random.below(tallest - height + 1);
  if (area_of(height) < least_area) ++height;
  if (area_of(height) > most_area) --height;

  const int64_t width = width_of(height);
  if (area_of(height) < least_area || area_of(height) > most_area || height < 1 || width < 1 ||
      height > rows || width > columns) {
    return std::nullopt;
  }
  const int y = height < rows ? random.below(rows - height) : 0;
  const int x = width < columns ? random.below(columns - width) : 0;
  return Window{y, x, static_cast<int>(height), static_cast<int>(width)};
}

bool covers(Window crop, const Box& box, float share, int rows, int columns) {
  const auto pixel = [](float fraction, int size) { return static_cast<int>(fraction * size); };
  const int top = pixel(box[0], rows), bottom = pixel(box[2], rows);
  const int left = pixel(box[1], columns), right = pixel(box[3], columns);
  if (bottom <= top || right <= left) return false;
  const int64_t high = std::max(0, std::min(bottom, crop.y + crop.height) - std::max(top, crop.y));
  const int64_t wide = std::max(0, std::min(right, crop.x + crop.width) - std::max(left, crop.x));
  const int64_t area = int64_t{bottom - top} * (right - left);
  return static_cast<float>(high * wide) / static_cast<float>(area) >= share;
}

Window draw_crop(const Recipe& recipe, Random random, int rows, int columns,
                 std::span<const Box> boxes) {
  static constexpr Box kWholeImage[] = {{0, 0, 1, 1}};
  if (boxes.empty()) boxes = kWholeImage;
  for (int attempt = 0; attempt < kCropAttempts; ++attempt) {
    const std::optional<Window> crop = propose_crop(recipe, random, rows, columns);
    if (!crop) continue;
    for (const Box& box : boxes) {
      if (covers(*crop, box, recipe.min_object_covered, rows, columns)) return *crop;
    }
  }
  return {0, 0, rows, columns};
}

Window central_crop(double fraction, int rows, int columns) {
  const auto margin = [fraction](int size) {
    return std::min(static_cast<int>((size - size * fraction) / 2), (size - 1) / 2);
  };
  return {margin(rows), margin(columns), rows - 2 * margin(rows), columns - 2 * margin(columns)};
}

}  // namespace

Distortion draw_distortion(const Recipe& recipe, ExampleKey key, int height, int width,
                           std::span<const Box> boxes) {
  Distortion drawn;
  if (!recipe.training) {
    drawn.crop = central_crop(recipe.central_fraction, height, width);
    return drawn;
  }
  drawn.crop = draw_crop(recipe, Random(key, 0), height, width, boxes);
  // Every value is drawn whether it is used or not, so that one setting does not disturb the rest.
  Random random(key, 1);
  drawn.flip = random.below(2) && recipe.flip;
  drawn.brightness = random.between(-32.0f / 255, 32.0f / 255);
  drawn.saturation = random.between(0.5f, 1.5f);
  drawn.hue = random.between(-0.2f, 0.2f);
  drawn.contrast = random.between(0.5f, 1.5f);
  drawn.resize = recipe.resize_methods[random.below(recipe.resize_methods.size())];
  drawn.color_order = recipe.color_orders[random.below(recipe.color_orders.size())];
  return drawn;
}

}  // namespace ii
