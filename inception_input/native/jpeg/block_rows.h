// From the coefficients of a YCbCr or grey JPEG to pixels, on x86-64.
//
// libjpeg-turbo transforms one block at a time, and its fast transform has only SSE2. This is the
// same arithmetic on several blocks at once, and gives the same bits. It is compiled for each
// instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/isa.h"

namespace ii {

// So many blocks are interleaved: first row 0 of each, then row 1 of each, and so on.
constexpr int kBlockGroup = 4;

// One component's part of a row of blocks. Whoever reads the coefficients leaves zeros behind.
struct Blocks {
  int16_t* coefficients;       // In whole groups. Null for the colour of a grey image.
  const int16_t* multipliers;  // The quantisation steps, scaled if the transform is the fast one.
};

// A row of samples, from -128 to 127, of a colour component that has half the width. The rows have
// one more sample at each end. `far` is the row above or below, or null if the height is whole.
struct HalfRow {
  const int16_t *near, *far;
};

II_FOR_EACH_ISA(
    // For components of one size. It writes eight rows of four-byte pixels.
    void convert_blocks(const Blocks* components, int count, bool fast_dct, uint8_t* pixels,
                        size_t stride);
    // Writes eight rows of samples.
    void invert_blocks(Blocks blocks, int count, bool fast_dct, int16_t* samples, size_t stride);
    // Writes pixels in whole stretches of 16 * kBlockGroup.
    void convert_subsampled(const int16_t* luma, HalfRow blue, HalfRow red, int width,
                            uint8_t* pixels);)

}  // namespace ii
