// The passes of sharpening and of the two blurs.
#pragma once

#include "base/image.h"
#include "base/isa.h"

namespace ii {

// The inner taps of a box all have one weight, and the two at its ends another. They sum to 2^24.
struct BoxWeights {
  int taps;  // At most 257.
  uint32_t inner, outer;
};

// A row in floats is three planes that lie `plane` values apart. Rows may be overrun by a vector.
II_FOR_EACH_ISA(void sharpen(Pixels in, float factor, Canvas out);
                // `taps` points to each tap's first pixel.
                void box_row(const uint8_t* const* taps, BoxWeights weights, int width,
                             uint8_t* out);
                void row_to_floats(const uint8_t* in, int width, size_t plane, float* out);
                // Output x is the sum over t of weights[t] * in[x + t].
                void convolve_across(const float* in, const float* weights, int taps, int width,
                                     size_t plane, float* out);
                void convolve_down(const float* const* rows, const float* weights, int taps,
                                   int width, size_t plane, uint8_t* out);)

}  // namespace ii
