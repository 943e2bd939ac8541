// The two passes of Pillow's resize, and the mirror image.
#pragma once

#include "base/isa.h"
#include "pixels/resize_taps.h"

namespace ii {

// All room is aligned to a cache line.
II_FOR_EACH_ISA(
    // `room` holds kMostLanes * taps.most numbers.
    void weigh_taps(const ResizeFilter& filter, ResizeTaps taps, double* room);
    // `out` gets the next rows.
    void resize_down(Pixels in, ResizeTaps taps, Canvas out, RowRing& ring);
    // `room` holds 96 bytes for each of in.width + taps.most + 4 * kMostLanes columns.
    void resize_across(Pixels in, ResizeTaps taps, Canvas out, uint8_t* room);
    void mirror(Pixels in, Canvas out);)

}  // namespace ii
