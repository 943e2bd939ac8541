// Runs drawn operations, on only those pixels that reach the result.
#pragma once

#include <span>

#include "augment/operation.h"

namespace ii {

// A stretch of operations without a call. A backward pass finds the window of each operation's
// input that the later ones depend on. A crop then costs nothing, and a resize before a crop
// computes only what is kept, with the very taps that resizing all of the image would use.
class Chain {
 public:
  // The operations must outlive it. Throws Misfit, and BadImage if an image on the way would have
  // more than `max_pixels`.
  Chain(std::span<const Operation> operations, Size size, int64_t max_pixels = int64_t{1} << 28);

  // The window of the input that `render` must be given.
  Window source() const { return needed_.front(); }
  Size result_size() const { return sizes_.back(); }
  int64_t most_pixels() const { return most_pixels_; }  // Of any image on the way.

  // Runs, scales into `output`, and erases there. The output must have the result's size.
  void render(Pixels input, const Scaling& scaling, Output output) const;

  // Leaves erasing out. The result lasts until the thread's next run.
  Pixels run(Pixels input) const { return run_first(operations_.size(), input); }

 private:
  Pixels run_first(size_t count, Pixels input) const;

  std::span<const Operation> operations_;
  std::vector<Size> sizes_;     // Before each operation, and after the last.
  std::vector<Window> needed_;  // Likewise.
  int64_t most_pixels_ = 0;
};

}  // namespace ii
