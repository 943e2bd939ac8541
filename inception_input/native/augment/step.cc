#include "augment/step.h"

#include "base/errors.h"

namespace ii {
namespace {

Size checked(double height, double width, const Operation& operation, Size before) {
  constexpr double kLongestSide = 1 << 29;
  if (height >= 1 && width >= 1 && height <= kLongestSide && width <= kLongestSide) {
    return {static_cast<int>(height), static_cast<int>(width)};
  }
  throw Misfit("a " + std::string(operation.info().name) + " would leave an image of " +
               describe(before) + " pixels empty, or make it too large");
}

}  // namespace

std::string describe(Size size) {
  return std::to_string(size.width) + "x" + std::to_string(size.height);
}

// It follows the Filters. PyTorch always resizes a tensor of bytes across first, and Pillow may
// not.
constexpr int kBicubicAcrossFirst = 6;

Size size_after(const Operation& operation, Size size) {
  const auto& args = operation.args;
  switch (operation.op) {
    case Op::kCrop:
      if (args[0] < 0 || args[1] < 0 || args[0] + args[2] > size.height ||
          args[1] + args[3] > size.width) {
        throw Misfit("a crop does not lie within an image of " + describe(size) + " pixels");
      }
      return checked(args[2], args[3], operation, size);
    case Op::kPad:
      // A negative padding cuts first, and must leave something to extend.
      checked(size.height + std::min(0.0, args[0]) + std::min(0.0, args[1]),
              size.width + std::min(0.0, args[2]) + std::min(0.0, args[3]), operation, size);
      return checked(size.height + args[0] + args[1], size.width + args[2] + args[3], operation,
                     size);
    case Op::kResize:
    case Op::kAffine:
    case Op::kInceptionResize: return checked(args[0], args[1], operation, size);
    default: return size;
  }
}

void Drawing::add(const Operation& operation) {
  if (operation.op == Op::kResize && operation.int_arg(2) == kBicubicAcrossFirst) {
    const double bicubic = static_cast<int>(Filter::kBicubic);
    add({Op::kResize, {1.0 * size.height, operation.args[1], bicubic}});
    return add({Op::kResize, {operation.args[0], operation.args[1], bicubic}});
  }
  if (operation.op != Op::kCall) {
    size = size_after(operation, size);
  } else if (results_of_calls.empty()) {
    awaits_call = true;
  } else {
    size = results_of_calls.front();
    results_of_calls = results_of_calls.subspan(1);
  }
  operations.push_back(operation);
}

void Drawing::crop(Window window) {
  add({Op::kCrop, {1.0 * window.y, 1.0 * window.x, 1.0 * window.height, 1.0 * window.width}});
}

Drawing draw_steps(std::span<const Step> steps, Drawing drawing) {
  drawing.operations.reserve(8);
  for (const Step& step : steps) {
    Random random(drawing.key, step.stream);
    random.skip(step.skipped_words);
    step.draw(random, drawing);
  }
  return drawing;
}

}  // namespace ii
