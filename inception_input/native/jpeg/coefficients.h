// Where the DCT coefficients under a window come from, one row of MCUs at a time.
#pragma once

#include <algorithm>

#include "base/image.h"
#include "base/scratch.h"
#include "jpeg/block_rows.h"
#include "jpeg/header.h"

namespace ii {

// One row of MCUs: for each component, `down` rows of 64-value blocks.
struct CoefficientRow {
  // It lasts until the thread makes another. Each row has room for a multiple of `multiple` blocks.
  CoefficientRow(const JpegHeader& header, int mcus, int multiple = kBlockGroup) {
    thread_local Scratch<int16_t> scratch;
    for (int n = 0; n < header.num_components; ++n) {
      across[n] = mcus * header.components[n].across;
      stride[n] = size_t{64} * multiple * ceil_div(across[n], multiple);
      values += stride[n] * header.components[n].down;
    }
    int16_t* next = scratch.reserve(values);
    for (int n = 0; n < header.num_components; ++n) {
      blocks[n] = next;
      next += stride[n] * header.components[n].down;
    }
  }

  void clear() const { std::fill_n(blocks[0], values, 0); }

  std::array<int16_t*, 3> blocks{};
  std::array<int, 3> across{};     // Blocks in a row.
  std::array<size_t, 3> stride{};  // Values from one row of blocks to the next.
  size_t values = 0;
  bool is_grouped = false;  // Whether blocks are interleaved, as block_rows.h describes.
};

// Both methods return false at anything irregular, and the image is then left to libjpeg-turbo,
// whose way of coping is TensorFlow's. A thread can use one source at a time.
class Coefficients {
 public:
  // The window is counted in MCUs.
  virtual bool open(Window mcus) = 0;
  // Fills `row`, which must hold zeros, with a row of the window. The numbers must rise.
  virtual bool read(int number, const CoefficientRow& row) = 0;

 protected:
  ~Coefficients() = default;
};

}  // namespace ii
