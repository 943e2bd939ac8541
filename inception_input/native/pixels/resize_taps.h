// What the passes of Pillow's resize are given.
#pragma once

#include "base/image.h"

namespace ii {

constexpr int kMostLanes = 16;

// Along one axis, output i is a weighted sum of count[i] inputs from first[i] on. Each array has
// `padded` entries, a multiple of kMostLanes, of which the surplus repeat the last output.
struct ResizeTaps {
  const int32_t *first, *count;
  size_t padded;
  int most;           // The largest count.
  uint32_t* weights;  // Room for most + 4 arrays. Each instruction set has its own form for them.
};

struct ResizeFilter {
  Filter kind;
  double scale, narrowing;
  int first_output, first_input;  // The numbers that the taps count from.
  int outputs;
};

// The progress of a pass down, which may be made a few rows at a time.
struct RowRing {
  uint8_t* room;            // For `most` rows of 12 bytes a pixel, each padded to kMostLanes.
  int ready = 0, done = 0;  // Rows of the input and of the output.
};

}  // namespace ii
