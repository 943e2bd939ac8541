// TensorFlow's four resize methods on both of its grids, each as a table of taps.
#pragma once

#include "base/scratch.h"
#include "pixels/inception_rows.h"

namespace ii {

enum class Resize { kBilinear, kNearest, kBicubic, kArea };

class TapTable {
 public:
  // The result points into this object. `reverse` flips the output.
  Taps build(Resize method, bool half_pixel_centers, int input_size, int output_size, int padded,
             bool reverse);

 private:
  Scratch<int32_t> index_;
  Scratch<float> weight_;
};

}  // namespace ii
