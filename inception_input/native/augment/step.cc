#include "augment/step.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "augment/inception.h"

namespace ii {
namespace {

void draw_fixed(const Step& step, Random&, Drawing& drawing) {
  Operation operation{step.op};
  std::copy(step.values.begin(), step.values.end(), operation.args.begin());
  drawing.add(operation);
}

void draw_all(const Step& step, Random& random, Drawing& drawing) {
  for (const Step& child : step.children) child.draw(random, drawing);
}

void draw_one(const Step& step, Random& random, Drawing& drawing) {
  step.children[random.below(step.children.size())].draw(random, drawing);
}

struct SamplerInfo {
  std::string_view name;
  Sampler sampler;
  size_t values, fewest_children;
};

constexpr SamplerInfo kSamplers[] = {
    {"all", draw_all, 0, 0},
    {"one", draw_one, 0, 1},
    {"inception_crop", draw_inception_crop, 5, 0},
    {"inception_central_crop", draw_central_crop, 1, 0},
    {"inception_color", draw_inception_color, 0, 1},
};

}  // namespace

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

Step::Step(std::string_view name, std::vector<double> given_values,
           std::vector<Step> given_children, uint32_t given_stream, int given_skipped_words)
    : values(std::move(given_values)),
      children(std::move(given_children)),
      stream(given_stream),
      skipped_words(given_skipped_words) {
  for (const OpInfo& info : kOps) {
    if (info.name != name || info.arguments != values.size()) continue;
    sampler = draw_fixed;
    op = static_cast<Op>(&info - kOps);
  }
  for (const SamplerInfo& info : kSamplers) {
    const bool fits = info.values == values.size() && info.fewest_children <= children.size();
    if (info.name == name && fits) sampler = info.sampler;
  }
  if (!sampler) throw std::invalid_argument("no step " + std::string(name) + " has these values");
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
