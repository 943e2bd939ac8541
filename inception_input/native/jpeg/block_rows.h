// From the coefficients of a 4:4:4 YCbCr JPEG to pixels, on x86-64.
//
// Three in four ImageNet photos are of this kind, and libjpeg-turbo's fast inverse DCT, which has
// only SSE2, took a fifth of their time. This is the same arithmetic on several blocks at once, and
// gives the same bits. Like inception_rows.cc, it is compiled for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ii {

// Blocks are taken in groups of at most this many, so every row must have room for whole groups.
constexpr int kBlockGroup = 4;

struct BlockRow {
  const int16_t* blocks[3];
  const int16_t* multipliers[3];  // The quantisation steps, scaled for the fast transform.
  int count;
  uint8_t* pixels;  // Eight rows of four-byte pixels.
  size_t stride;
};

namespace avx2 {
void convert_block_row(const BlockRow& row);
}
namespace avx512 {
void convert_block_row(const BlockRow& row);
}

}  // namespace ii
