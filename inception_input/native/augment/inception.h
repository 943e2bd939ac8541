// Decides what happens to one image: the crop, the resize method, the flip and the colours.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ii {

using Box = std::array<float, 4>;  // ymin, xmin, ymax, xmax, as fractions of the image.

struct Window {
  int y = 0, x = 0, height = 0, width = 0;
};

enum class Resize { kBilinear, kNearest, kBicubic, kArea };

// The settings, from which each image's Distortion is drawn.
struct Recipe {
  bool training = true;
  std::array<float, 2> area_range{0.05f, 1.0f};
  std::array<float, 2> aspect_ratio_range{0.75f, 1.33f};
  float min_object_covered = 0.1f;
  double central_fraction = 0.875;
  bool flip = true;
  std::vector<Resize> resize_methods{Resize::kBilinear};  // Not empty.
  std::vector<std::string> color_orders{""};              // Not empty.
  bool half_pixel_centers = false;
  bool fast_dct = true;
  bool scaled_decode = false;
  int64_t max_image_pixels = int64_t{1} << 28;
};

struct Distortion {
  Window crop;
  Resize resize = Resize::kBilinear;
  bool flip = false;
  std::string color_order;  // Letters: Brightness, Saturation, Hue and at most one Contrast.
  float brightness = 0, saturation = 1, hue = 0, contrast = 1;
};

// Names one example in one epoch of one run.
struct ExampleKey {
  uint64_t seed = 0, epoch = 0, id = 0;
};

// A pure function of its arguments. The crop is the very one that TensorFlow's
// stateless_sample_distorted_bounding_box gives for the seed [seed * 2^32 + epoch, id].
Distortion draw_distortion(const Recipe& recipe, ExampleKey key, int height, int width,
                           std::span<const Box> boxes);

}  // namespace ii
