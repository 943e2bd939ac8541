// Pillow's antialiased resize, for any window of the result.
#pragma once

#include "base/image.h"
#include "pixels/output.h"

namespace ii {

struct Resizing {
  Size from, to;
  Filter filter;  // Any but the nearest.

  // The window of the input that `wanted`, a window of the result, depends on.
  Window source_of(Window wanted) const;

  // `in` holds the window `source_of(wanted)`, and `out` gets the window `wanted`.
  void run(Pixels in, Window wanted, Canvas out) const;
  void run(Pixels in, Window wanted, RowWriter& out) const;
};

}  // namespace ii
