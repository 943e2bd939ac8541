#include "augment/step.h"

#include <stdexcept>

namespace ii {

void Drawing::add(const Operation& operation) {
  if (operation.op == Op::kCrop) {
    const Window crop = operation.window();
    if (crop.y < 0 || crop.x < 0 || crop.height > size.height - crop.y ||
        crop.width > size.width - crop.x) {
      throw std::invalid_argument("the crop does not lie within the image");
    }
    size = {crop.height, crop.width};
  } else if (operation.op == Op::kInceptionResize) {
    size = {operation.whole(0), operation.whole(1)};
  }
  if (size.height < 1 || size.width < 1) throw std::invalid_argument("the image would be empty");
  operations.push_back(operation);
}

void Drawing::crop(Window window) {
  add({Op::kCrop, {1.0 * window.y, 1.0 * window.x, 1.0 * window.height, 1.0 * window.width}});
}

Operations draw_operations(std::span<const Step> steps, ExampleKey key, Size size,
                           std::span<const Box> boxes) {
  Drawing drawing{key, boxes, size, {}};
  drawing.operations.reserve(8);
  for (const Step& step : steps) {
    Random random(key, step.stream);
    random.skip(step.skipped_words);
    step.draw(random, drawing);
  }
  return std::move(drawing.operations);
}

}  // namespace ii
