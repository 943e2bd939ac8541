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

// Any of the other operations, with arguments that reach each of their branches.
inline Step any_operation() {
  const auto between = [](double low, double high, Step step) {
    return make_step("uniform", {low, high}, {step});
  };
  std::vector<Step> steps = {make_step("scaled_crop", {0.01, 1, 0.2, 5}),
                             make_step("flip_across"),
                             make_step("flip_down"),
                             make_step("grayscale"),
                             make_step("invert"),
                             make_step("autocontrast"),
                             make_step("equalize"),
                             between(-0.5, 0.5, make_step("hue", {0})),
                             between(0, 256, make_step("solarize", {0})),
                             between(0, 128, make_step("solarize_add", {0})),
                             between(-1, 9, make_step("posterize", {0})),
                             between(0, 12, make_step("box_blur", {0})),
                             between(0.1, 6, make_step("gaussian_blur", {0, 41, 7})),
                             make_step("function", {0, 0, 2, 0})};
  for (const char* name : {"brightness", "contrast", "saturation", "sharpness"})
    steps.push_back(between(0, 3, make_step(name, {0})));
  for (const double filter : {0, 1, 2, 3, 4, 5})
    steps.push_back(between(1, 90, make_step("resize", {0, 47, filter})));
  for (const double filter : {0, 1, 2}) {
    steps.push_back(between(1, 40, make_step("resize_shorter", {0, 120, filter})));
    steps.push_back(make_step("resize_keep_ratio", {33, 16, 1, filter}));
    steps.push_back(between(-360, 360, make_step("rotation", {0, filter, 9, 1, 0, 0, 0})));
    for (const double as_v2 : {0, 1}) {
      steps.push_back(between(-90, 90,
                              make_step("random_affine", {0, filter, 9, 1, 1, 0.1, 4, -60, 60, -60,
                                                          60, 0, 0, 0, as_v2})));
    }
    for (const double axis : {0, 1}) {
      steps.push_back(between(-1, 1, make_step("shear", {0, filter, 9, axis})));
      steps.push_back(between(-1, 1, make_step("shift", {0, filter, 9, axis, 1, 0})));
    }
  }
  for (const double padding : {0, 1, 2, 3}) {
    steps.push_back(between(-5, 60, make_step("pad", {0, 2, 40, -1, padding, 9})));
    steps.push_back(make_step("random_crop", {17, 64, padding, 9, 1}));
  }
  return make_step("one", {}, steps);
}

// Three operations, a crop to `size`, and erasing.
inline View mixed_view(int size, uint32_t stream) {
  static const Step any = any_operation();
  const Step crop = make_step("center_crop", {1.0 * size, 1.0 * size, 0, 0});
  const Step erase = make_step("erasing", {0, 0.5, 0.1, 9, 0, 2, 1, 0, 1, 2, 1, 1, 1});
  return {{make_step("all", {}, {any, any, any, crop, erase}, stream)},
          {1, 255, {0.5f, 0.4f, 0.3f}, {0.2f, 0.3f, 0.4f}}};
}

// Takes every file that the kernel cannot decode for one image, or else for a bad one.
struct FixedHost : Host {
  RgbImage image{};
  RgbImage decode(Bytes, int64_t) override {
    if (!image.data) throw BadImage("there is no other decoder");
    return image;
  }
  // Its PNGs are not compressed.
  Bytes inflate(Bytes stream, size_t size, bool must_end) override {
    return stream.size() < size || (must_end && stream.size() > size) ? Bytes()
                                                                      : stream.first(size);
  }
  bool has_plain_chunks(Bytes) override { return true; }
  Output call(const Operation&, Output given, Bytes) override { return given; }
};

}  // namespace ii
