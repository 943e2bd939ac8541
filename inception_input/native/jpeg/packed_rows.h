// Packs a run of blocks of quantised coefficients, so that it unpacks without a branch on the data.
//
// A line, which is eight values of one block, is stored with one of 16 patterns of bit widths. Each
// pattern comes to whole bytes. A run has its blocks' first lines, then their second lines, and so
// on while any is not zero. Before each such set of lines stand the numbers of their patterns, in
// four bits each. A block's DC value is its difference from the block before.
#pragma once

#include "jpeg/block_rows.h"

namespace ii {

constexpr int kRunBlocks = 2 * kBlockGroup;
// Neither function goes further than this from the run's start.
constexpr size_t kRunReach = 8 * (4 + 12 * kRunBlocks) + 16;

struct Run {
  uint16_t bytes : 12, lines : 4;
  int16_t dc;  // Of the first block.
};

II_FOR_EACH_ISA(
    // `blocks` are two groups, of which `count` are in use, and are left as zeros. Returns false if
    // a value needs more than 12 bits.
    bool pack_run(int16_t* blocks, int count, Run& run, uint8_t* out);
    // Each block must hold zeros, and have its lines `step` values apart.
    void unpack_run(Run run, const uint8_t* data, int16_t* const* blocks, size_t step);)

}  // namespace ii
