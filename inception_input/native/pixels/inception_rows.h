// The per-pixel work of Inception's recipe, in floats: resize, flip, colour distortion and scaling,
// straight into a batch's row.
#pragma once

#include "base/image.h"
#include "base/isa.h"

namespace ii {

// Rows are padded to a multiple of this many pixels.
constexpr int kGroup = 16;

// Along one axis, output i is the sum over t < count of
// weight[t * padded + i] * input[index[t * padded + i]].
struct Taps {
  int count;
  const int32_t* index;
  const float* weight;
};

struct ColorChange {
  enum Kind { kBrightness, kSaturation, kHue, kContrast };
  Kind kind;
  float amount;
};

struct PixelJob {
  Pixels input;
  Output output;
  int padded, padded_height;
  Taps across, down;
  const ColorChange *first_color, *end_color;  // At most one of them is a contrast.
  // Working memory, in rows of 3 * padded values.
  float* resized_rows;  // down.count of them.
  float *row, *line;    // One each.
  int16_t* image;       // output.height of them, if there is a contrast step.
};

II_FOR_EACH_ISA(void run_pixel_job(const PixelJob& job);)

}  // namespace ii
