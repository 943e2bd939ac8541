// Recipes and a host for the programs that run the core without Python.
#pragma once

#include "base/errors.h"
#include "render/render.h"

namespace ii {

inline std::vector<Step> inception_steps(int size, bool training, bool centers) {
  std::vector<Step> resizes, orders;
  for (int method = 0; method < 4; ++method) {
    resizes.push_back({"inception_resize", {1.0 * size, 1.0 * size, 1.0 * method, 1.0 * centers}});
  }
  if (!training) return {{"inception_central_crop", {0.875}}, resizes[0]};
  const Step b{"inception_brightness", {0}}, s{"inception_saturation", {0}};
  const Step h{"inception_hue", {0}}, c{"inception_contrast", {0}};
  for (const std::vector<Step>& order : {std::vector<Step>{}, {b, s, h, c}, {c, h, b, s}, {s, b}}) {
    orders.push_back({"all", {}, order});
  }
  return {{"inception_crop", {0.05, 1, 0.75, 1.33, 0.1}},
          {"one", {}, resizes, 1},
          {"one", {}, {{"all", {}}, {"flip_across", {}}}, 2},
          {"inception_color", {}, orders, 3}};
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
