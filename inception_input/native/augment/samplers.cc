#include "augment/samplers.h"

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

Step make_step(std::string_view name, std::vector<double> values, std::vector<Step> children,
               uint32_t stream, int skipped_words) {
  Step step{nullptr, {}, std::move(values), std::move(children), stream, skipped_words};
  for (const OpInfo& info : kOps) {
    if (info.name != name || info.arguments != step.values.size()) continue;
    step.sampler = draw_fixed;
    step.op = static_cast<Op>(&info - kOps);
  }
  for (const SamplerInfo& info : kSamplers) {
    const bool fits =
        info.values == step.values.size() && info.fewest_children <= step.children.size();
    if (info.name == name && fits) step.sampler = info.sampler;
  }
  if (!step.sampler)
    throw std::invalid_argument("no step " + std::string(name) + " has these values");
  return step;
}

}  // namespace ii
