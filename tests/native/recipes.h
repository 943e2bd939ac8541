// Recipes and a host for the programs that run the core without Python.
#pragma once

#include "augment/samplers.h"
#include "base/errors.h"
#include "render/render.h"

namespace ii {

inline std::vector<Step> inception_steps(int size, bool training, bool centers) {
  std::vector<Step> resizes, orders;
  for (int method = 0; method < 4; ++method) {
    resizes.push_back(
        make_step("inception_resize", {1.0 * size, 1.0 * size, 1.0 * method, 1.0 * centers}));
  }
  if (!training) return {make_step("inception_central_crop", {0.875}), resizes[0]};
  const Step b = make_step("inception_brightness", {0}), s = make_step("inception_saturation", {0});
  const Step h = make_step("inception_hue", {0}), c = make_step("inception_contrast", {0});
  for (const std::vector<Step>& order : {std::vector<Step>{}, {b, s, h, c}, {c, h, b, s}, {s, b}}) {
    orders.push_back(make_step("all", {}, order));
  }
  return {make_step("inception_crop", {0.05, 1, 0.75, 1.33, 0.1}), make_step("one", {}, resizes, 1),
          make_step("one", {}, {make_step("all"), make_step("flip_across")}, 2),
          make_step("inception_color", {}, orders, 3)};
}

// Takes every file that the kernel cannot decode for one image, or else for a bad one.
struct FixedHost : Host {
  RgbImage image{};
  RgbImage decode(Bytes, int64_t) override {
    if (!image.data) throw BadImage("there is no other decoder");
    return image;
  }
};

}  // namespace ii
