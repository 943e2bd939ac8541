// Repeats on a label map what was done to its image's geometry.
#pragma once

#include <span>

#include "augment/operation.h"
#include "png/header.h"

namespace ii {

// One label for each pixel: unsigned if it has one or two bytes, and signed if it has four.
struct LabelMap {
  const uint8_t* data;
  Size size;
  int label_bytes;
  ptrdiff_t row_stride, column_stride;  // In bytes. A turned map has other strides, and no copy.
};

// Every resize and warp takes Pillow's nearest neighbour, and Inception's resize TensorFlow's.
// Pixels that come from outside the image get `fill`. Colours and erasing change no label.
// `out` is a contiguous array of `out_size`. Throws Misfit unless the operations give that size.
template <typename Label>
void replay(std::span<const Operation> operations, LabelMap map, int32_t fill, Label* out,
            Size out_size);

// Gives the grey levels or indices of a PNG with one channel, from all of its inflated data.
// Returns false if a row has an unknown filter.
bool unfilter_labels(const PngHeader& header, Bytes rows, uint8_t* out);

}  // namespace ii
