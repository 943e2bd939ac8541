#include "augment/samplers.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "augment/choices.h"
#include "augment/inception.h"
#include "augment/warps.h"
#include "augment/windows.h"

namespace ii {
namespace {

void draw_fixed(const Step& step, Random&, Drawing& drawing) {
  Operation operation{step.op};
  std::copy(step.values.begin(), step.values.end(), operation.args.begin());
  drawing.add(operation);
}

struct SamplerInfo {
  std::string_view name;
  Sampler sampler;
  size_t fewest_values, fewest_children;
};

constexpr SamplerInfo kSamplers[] = {
    {"all", draw_all, 0, 0},
    {"one", draw_one, 0, 1},
    {"maybe", draw_maybe, 1, 0},
    {"some", draw_some, 2, 1},
    {"uniform", draw_uniform, 2, 1},
    {"whole", draw_whole, 2, 1},
    {"listed", draw_listed, 1, 1},
    {"strength", draw_strength, 9, 1},
    {"function", draw_call, 4, 0},
    {"scaled_crop", draw_scaled_crop, 4, 0},
    {"center_crop", draw_center_crop, 4, 0},
    {"random_crop", draw_random_crop, 5, 0},
    {"resize_shorter", draw_resize_shorter, 3, 0},
    {"resize_keep_ratio", draw_resize_keep_ratio, 4, 0},
    {"erasing", draw_erasing, 13, 0},
    {"rotation", draw_rotation, 7, 0},
    {"shear", draw_shear, 4, 0},
    {"shift", draw_shift, 6, 0},
    {"random_affine", draw_affine, 15, 0},
    {"inception_crop", draw_inception_crop, 5, 0},
    {"inception_central_crop", draw_central_crop, 1, 0},
    {"inception_color", draw_inception_color, 0, 1},
};

}  // namespace

Step make_step(std::string_view name, std::vector<double> values, std::vector<Step> children,
               uint32_t stream, int skipped_words) {
  Step step{nullptr, {}, std::move(values), std::move(children), stream, skipped_words};
  for (const OpInfo& info : kOps) {
    if (info.name != name || info.arguments != step.values.size() || name == "look_up") continue;
    step.sampler = draw_fixed;
    step.op = static_cast<Op>(&info - kOps);
  }
  for (const SamplerInfo& info : kSamplers) {
    const bool fits =
        info.fewest_values <= step.values.size() && info.fewest_children <= step.children.size();
    if (info.name == name && fits) step.sampler = info.sampler;
  }
  if (!step.sampler)
    throw std::invalid_argument("no step " + std::string(name) + " has these values");
  return step;
}

}  // namespace ii
