#include "augment/inception.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace ii {
namespace {

constexpr int kCropAttempts = 100;

struct CropLimits {
  std::array<float, 2> area_range, aspect_ratio_range;
  float min_object_covered;
};

// Rounds half to even. The cap keeps extreme aspect ratios within the integers.
int64_t nearest(float value) { return std::llrint(std::min(value, 1e9f)); }

// One attempt at a crop. The arithmetic is float32 on purpose: it decides the rounding.
std::optional<Window> propose_crop(const CropLimits& limits, Random& random, int rows,
                                   int columns) {
  const float aspect = random.between(limits.aspect_ratio_range[0], limits.aspect_ratio_range[1]);
  const float least_area = limits.area_range[0] * columns * rows;
  const float most_area = limits.area_range[1] * columns * rows;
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
  const int top = pixel(box.ymin, rows), bottom = pixel(box.ymax, rows);
  const int left = pixel(box.xmin, columns), right = pixel(box.xmax, columns);
  if (bottom <= top || right <= left) return false;
  const int64_t high = std::max(0, std::min(bottom, crop.y + crop.height) - std::max(top, crop.y));
  const int64_t wide = std::max(0, std::min(right, crop.x + crop.width) - std::max(left, crop.x));
  const int64_t area = int64_t{bottom - top} * (right - left);
  return static_cast<float>(high * wide) / static_cast<float>(area) >= share;
}

Window draw_crop(const CropLimits& limits, Random& random, int rows, int columns,
                 std::span<const Box> boxes) {
  static constexpr Box kWholeImage[] = {{0, 0, 1, 1}};
  if (boxes.empty()) boxes = kWholeImage;
  for (int attempt = 0; attempt < kCropAttempts; ++attempt) {
    const std::optional<Window> crop = propose_crop(limits, random, rows, columns);
    if (!crop) continue;
    for (const Box& box : boxes) {
      if (covers(*crop, box, limits.min_object_covered, rows, columns)) return *crop;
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

void draw_inception_crop(const Step& step, Random& random, Drawing& drawing) {
  const auto value = [&](int n) { return static_cast<float>(step.values[n]); };
  const CropLimits limits{{value(0), value(1)}, {value(2), value(3)}, value(4)};
  drawing.crop(draw_crop(limits, random, drawing.size.height, drawing.size.width, drawing.boxes));
}

void draw_central_crop(const Step& step, Random&, Drawing& drawing) {
  drawing.crop(central_crop(step.values[0], drawing.size.height, drawing.size.width));
}

void draw_inception_color(const Step& step, Random& random, Drawing& drawing) {
  // Every amount is drawn whether it is used or not, so that the order does not disturb them.
  const float amounts[] = {random.between(-32.0f / 255, 32.0f / 255), random.between(0.5f, 1.5f),
                           random.between(-0.2f, 0.2f), random.between(0.5f, 1.5f)};
  random.skip(1);  // In Inception's recipe, this word chooses the resize method.
  for (const Step& change : step.children[random.below(step.children.size())].children) {
    const int kind = static_cast<int>(change.op) - static_cast<int>(Op::kInceptionBrightness);
    if (kind >= 0 && kind < 4) drawing.add({change.op, {amounts[kind]}});
  }
}

}  // namespace ii
