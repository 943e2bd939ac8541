// What is done to one image, as plain data: every random choice has been made.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "base/image.h"

namespace ii {

enum class Op {
  kCrop,
  kFlipAcross,
  kFlipDown,
  kResize,
  kPad,
  kAffine,
  kBrightness,
  kSaturation,
  kHue,
  kGrayscale,
  kInvert,
  kSolarize,
  kSolarizeAdd,
  kPosterize,
  kBlend,
  kLookUp,
  kContrast,
  kAutocontrast,
  kEqualize,
  kSharpness,
  kGaussianBlur,
  kBoxBlur,
  kErase,
  kCall,
  kInceptionResize,
  kInceptionBrightness,
  kInceptionSaturation,
  kInceptionHue,
  kInceptionContrast,
};

struct OpInfo {
  std::string_view name;
  size_t arguments;
};

// In the order of Op, each with the meaning of its arguments. A fill is red + 256 * green +
// 65536 * blue.
inline constexpr OpInfo kOps[] = {
    {"crop", 4},           // y, x, height, width
    {"flip_across", 0},    //
    {"flip_down", 0},      //
    {"resize", 3},         // height, width, Filter
    {"pad", 6},            // top, bottom, left, right, Padding, fill
    {"affine", 10},        // height, width, Filter, fill, and Pillow's six coefficients
    {"brightness", 1},     // a factor
    {"saturation", 1},     // a factor
    {"hue", 1},            // a share of the circle
    {"grayscale", 0},      //
    {"invert", 0},         //
    {"solarize", 1},       // the lowest level that is inverted
    {"solarize_add", 1},   // what is added to the levels below 128
    {"posterize", 1},      // the bits that are kept
    {"blend", 2},          // a factor, and the level that a factor of 0 gives
    {"look_up", 1},        // none that is used; it has a table
    {"contrast", 1},       // a factor
    {"autocontrast", 0},   //
    {"equalize", 0},       //
    {"sharpness", 1},      // a factor
    {"gaussian_blur", 3},  // the deviation, and the taps across and down
    {"box_blur", 1},       // the deviation of Pillow's Gaussian blur
    {"erase", 12},         // y, x, height, width, Erasure, a seed, three means, three deviations
    // The host's function, whether it makes the output itself, the DType that it takes, whether it
    // takes the channels first, and two random words.
    {"call", 6},
    {"inception_resize", 4},      // height, width, Resize, whether pixel centres are aligned
    {"inception_brightness", 1},  // what is added, where white is 1
    {"inception_saturation", 1},  // a factor
    {"inception_hue", 1},         // a share of the circle
    {"inception_contrast", 1},    // a factor
};

enum class Erasure { kConstant, kNoise, kOneColor };

struct Operation {
  Op op;
  std::array<double, 12> args{};
  const uint8_t* table = nullptr;  // Only for kLookUp: 256 new levels for each channel.

  const OpInfo& info() const { return kOps[static_cast<int>(op)]; }
  int int_arg(int n) const { return static_cast<int>(args[n]); }
  bool is_inceptions() const { return op >= Op::kInceptionResize; }
  Window window() const { return {int_arg(0), int_arg(1), int_arg(2), int_arg(3)}; }
};

using Operations = std::vector<Operation>;

}  // namespace ii
