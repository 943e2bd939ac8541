#include "augment/windows.h"

#include <algorithm>

#include "base/errors.h"

namespace ii {
namespace {

constexpr int kAttempts = 10;

// Halves go to the even side, as in Python.
int nearest(double value) { return static_cast<int>(std::nearbyint(std::min(value, 1e9))); }

// The two sides of a box whose area and ratio are drawn from the step's first four values.
std::array<int, 2> draw_sides(const Step& step, Random& random, double whole_area) {
  const double area = whole_area * random.uniform(step.values[0], step.values[1]);
  const double ratio = std::exp(random.uniform(std::log(step.values[2]), std::log(step.values[3])));
  return {nearest(std::sqrt(area * ratio)), nearest(std::sqrt(area / ratio))};
}

Window place(int height, int width, Size size, Random& random) {
  const int y = random.below(size.height - height + 1);
  return {y, random.below(size.width - width + 1), height, width};
}

}  // namespace

void draw_scaled_crop(const Step& step, Random& random, Drawing& drawing) {
  const Size size = drawing.size;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const auto [width, height] = draw_sides(step, random, 1.0 * size.height * size.width);
    if (width > 0 && height > 0 && width <= size.width && height <= size.height) {
      return drawing.crop(place(height, width, size, random));
    }
  }
  int height = size.height, width = size.width;
  const double ratio = 1.0 * width / height;
  if (ratio < step.values[2]) height = std::max(1, nearest(width / step.values[2]));
  if (ratio > step.values[3]) width = std::max(1, nearest(height * step.values[3]));
  drawing.crop({(size.height - height) / 2, (size.width - width) / 2, height, width});
}

void draw_center_crop(const Step& step, Random&, Drawing& drawing) {
  const int height = nearest(step.values[0]), width = nearest(step.values[1]);
  const int rows = std::max(0, height - drawing.size.height),
            columns = std::max(0, width - drawing.size.width);
  if (rows || columns) {
    drawing.add({Op::kPad,
                 {std::floor(rows / 2.0), std::ceil(rows / 2.0), std::floor(columns / 2.0),
                  std::ceil(columns / 2.0), step.values[2], step.values[3]}});
  }
  const Size size = drawing.size;
  drawing.crop(
      {nearest((size.height - height) / 2.0), nearest((size.width - width) / 2.0), height, width});
}

void draw_random_crop(const Step& step, Random& random, Drawing& drawing) {
  const int height = nearest(step.values[0]), width = nearest(step.values[1]);
  const double rows = std::max(0, height - drawing.size.height),
               columns = std::max(0, width - drawing.size.width);
  if (rows || columns) {
    if (!step.values[4]) {
      throw Misfit("RandomCrop cannot cut " + describe({height, width}) +
                   " pixels from an image of " + describe(drawing.size) +
                   ". Give it pad_if_needed=True, or put a larger Resize before it");
    }
    drawing.add({Op::kPad, {rows, rows, columns, columns, step.values[2], step.values[3]}});
  }
  drawing.crop(place(height, width, drawing.size, random));
}

void draw_resize_shorter(const Step& step, Random&, Drawing& drawing) {
  const auto [height, width] = drawing.size;
  const double wanted = step.values[0], most = step.values[1];
  double shorter = std::min(height, width), longer = std::max(height, width);
  if (wanted) {
    longer = std::trunc(wanted * longer / shorter);
    shorter = wanted;
  }
  if (most && (longer > most || !wanted)) {
    shorter = std::max(1.0, std::trunc(most * shorter / longer));
    longer = most;
  }
  if (width > height) std::swap(shorter, longer);
  drawing.add({Op::kResize, {longer, shorter, step.values[2]}});
}

void draw_resize_keep_ratio(const Step& step, Random&, Drawing& drawing) {
  const auto [height, width] = drawing.size;
  const double down = height / step.values[0], across = width / step.values[1],
               longest = step.values[2];
  const double ratio = std::max(down, across) * longest + std::min(down, across) * (1 - longest);
  const auto side = [ratio](int length) { return std::max(1.0, std::nearbyint(length / ratio)); };
  drawing.add({Op::kResize, {side(height), side(width), step.values[3]}});
}

void draw_erasing(const Step& step, Random& random, Drawing& drawing) {
  const Size size = drawing.size;
  const int fewest = nearest(step.values[4]);
  const int count = fewest + random.below(std::max(0, nearest(step.values[5]) - fewest) + 1);
  for (int box = 0; box < count; ++box) {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      const auto [height, width] = draw_sides(step, random, 1.0 * size.height * size.width / count);
      if (height >= size.height || width >= size.width) continue;
      const Window at = place(height, width, size, random);
      Operation erase{
          Op::kErase,
          {1.0 * at.y, 1.0 * at.x, 1.0 * height, 1.0 * width, step.values[6], 1.0 * random.word()}};
      std::copy_n(&step.values[7], 6, &erase.args[6]);
      drawing.add(erase);
      break;
    }
  }
}

}  // namespace ii
