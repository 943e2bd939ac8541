// Operations that only copy pixels: padding, flipping upside down, and nearest neighbours.
#pragma once

#include <vector>

#include "base/image.h"

namespace ii {

// For each row or column of the result, the input's row or column. A negative one gets the fill.
using Places = std::vector<int>;

// Each of these gives the places of `count` outputs from `first` on, in an input of `size`.
Places padded_places(int size, int before, int after, Padding padding, int first, int count);
Places reversed_places(int size, int first, int count);
// Pillow finds them by adding `step` again and again, and so must we.
Places stepped_places(int size, double start, double step, int first, int count);

struct Remapping {
  Places rows, columns;
  uint32_t fill = 0;

  // The window of the input that is read. It is never empty.
  Window source() const;

  // `in` holds the window `source()`.
  void run(Pixels in, Canvas out) const;
};

// Pillow's affine transform with nearest neighbours. `matrix` has its six coefficients.
void warp_nearest(Pixels in, const double* matrix, uint32_t fill, Canvas out);

}  // namespace ii
