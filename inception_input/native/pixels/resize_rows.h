// The two passes of Pillow's resize, and the mirror image.
#pragma once

#include "base/image.h"
#include "base/isa.h"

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
  bool is_cubic;
  double scale, narrowing;
  int first_output, first_input;  // The numbers that the taps count from.
  int outputs;
};

II_FOR_EACH_ISA(void weigh_taps(const ResizeFilter& filter, ResizeTaps taps);
                void resize_down(Pixels in, ResizeTaps taps, Canvas out);
                // `room` holds kMostLanes * (in.width + 4 * kMostLanes) pixels.
                void resize_across(Pixels in, ResizeTaps taps, Canvas out, uint8_t* room);
                void mirror(Pixels in, Canvas out);)

}  // namespace ii
