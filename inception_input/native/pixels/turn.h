// Turns an image upright, as its EXIF orientation says.
#pragma once

#include "base/image.h"

namespace ii {

// The way from an image as it is stored to the upright one: it is mirrored, and then transposed.
class Turn {
 public:
  // From 1 (upright) to 8.
  explicit Turn(int orientation = 1);

  bool is_none() const { return !mirrors_rows_ && !mirrors_columns_ && !transposes_; }
  Size upright(Size stored) const;
  // Where a window of the upright image lies in the stored one.
  Window source_of(Window wanted, Size stored) const;
  // The result lasts until the thread's next call.
  Pixels run(Pixels stored) const;

 private:
  bool mirrors_rows_, mirrors_columns_, transposes_;
};

}  // namespace ii
