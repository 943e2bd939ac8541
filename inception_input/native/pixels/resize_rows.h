// The two passes of Pillow's resize, and the mirror image.
#pragma once

#include "base/image.h"
#include "base/isa.h"

namespace ii {

// Along one axis, output i is a weighted sum of count[i] inputs from first[i] on. Pillow's weights
// have 22 fractional bits, which is too many for the fast 16-bit multiplications. So each is split
// into 11 low bits and the rest, and two taps share a pair of words: their high and their low
// parts.
struct ResizeTaps {
  const int32_t *first, *count;
  const uint32_t* weights;
  size_t words_each;
};

constexpr int kMostLanes = 16;

II_FOR_EACH_ISA(void resize_down(Pixels in, ResizeTaps taps, Canvas out);
                // `columns` has room for kMostLanes * (in.width + kMostLanes) pixels.
                void resize_across(Pixels in, ResizeTaps taps, Canvas out, uint8_t* columns);
                void mirror(Pixels in, Canvas out);)

}  // namespace ii
