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

// In the order of Op, each with the meaning of its arguments.
inline constexpr OpInfo kOps[] = {
    {"crop", 4},                  // y, x, height, width
    {"flip_across", 0},           //
    {"inception_resize", 4},      // height, width, Resize, whether pixel centres are aligned
    {"inception_brightness", 1},  // what is added, where white is 1
    {"inception_saturation", 1},  // a factor
    {"inception_hue", 1},         // a share of the circle
    {"inception_contrast", 1},    // a factor
};

struct Operation {
  Op op;
  std::array<double, 4> args{};

  const OpInfo& info() const { return kOps[static_cast<int>(op)]; }
  int whole(int n) const { return static_cast<int>(args[n]); }
  Window window() const { return {whole(0), whole(1), whole(2), whole(3)}; }
};

using Operations = std::vector<Operation>;

}  // namespace ii
