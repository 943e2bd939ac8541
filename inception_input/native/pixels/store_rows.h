// Writes finished pixels into a batch, and mixes values that are already there.
#pragma once

#include "base/image.h"
#include "base/isa.h"

namespace ii {

II_FOR_EACH_ISA(
    // Fills the rows from `top` on. `line` is aligned, and has room for 3 * (in.width + 16) floats.
    void store_rows(Pixels in, const Scaling& scaling, Output out, int top, float* line);
    // Bytes are rounded and clipped.
    void store_floats(const float* values, size_t count, DType dtype, void* out);
    // Each of the two arrays keeps `share` of itself, and takes the rest from the other.
    void mix_values(void* first, void* second, size_t count, DType dtype, double share);)

}  // namespace ii
