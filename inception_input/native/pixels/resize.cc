#include "pixels/resize.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/cpu.h"
#include "pixels/buffer.h"
#include "pixels/resize_rows.h"

namespace ii {
namespace {

// The arithmetic is in Pillow's order throughout, since a last bit can decide a rounding.
class Axis {
 public:
  Axis(int from, int to, Filter filter)
      : from_(from),
        unchanged_(from == to),
        cubic_(filter == Filter::kBicubic),
        scale_(1.0 * from / to),
        widening_(std::max(scale_, 1.0)),
        support_((cubic_ ? 2 : 1) * widening_) {}

  // The first input of an output, and the one after its last.
  int start(int output) const {
    return unchanged_ ? output : std::max(0, static_cast<int>(center(output) - support_ + 0.5));
  }
  int stop(int output) const {
    return unchanged_ ? output + 1
                      : static_cast<int>(std::min<double>(from_, center(output) + support_ + 0.5));
  }

  // Inputs count from `start(first_output)`. The taps last until the thread's next call.
  ResizeTaps taps(int first_output, int count) const {
    thread_local Scratch<int32_t> bounds;
    thread_local Scratch<uint32_t> weights;
    const size_t padded = size_t{kMostLanes} * ceil_div(count, kMostLanes);
    int32_t *const first = bounds.reserve(2 * padded), *const lengths = first + padded;
    const int origin = start(first_output);
    int most = 0;
    for (size_t n = 0; n < padded; ++n) {
      const int output = first_output + std::min<int>(n, count - 1);
      first[n] = start(output) - origin;
      lengths[n] = stop(output) - start(output);
      most = std::max(most, lengths[n]);
    }
    const ResizeTaps taps{first, lengths, padded, most, weights.reserve((most + 4) * padded)};
    II_BEST(weigh_taps)({cubic_, scale_, 1 / widening_, first_output, origin, count}, taps);
    return taps;
  }

 private:
  double center(int output) const { return (output + 0.5) * scale_; }

  const int from_;
  const bool unchanged_, cubic_;
  const double scale_, widening_, support_;
};

}  // namespace

Window Resizing::source_of(Window wanted) const {
  const Axis rows(from.height, to.height, filter), columns(from.width, to.width, filter);
  const int y = rows.start(wanted.y), x = columns.start(wanted.x);
  return {y, x, rows.stop(wanted.y + wanted.height - 1) - y,
          columns.stop(wanted.x + wanted.width - 1) - x};
}

void Resizing::run(Pixels in, Window wanted, Canvas out) const {
  thread_local ImageBuffer between;
  thread_local Scratch<uint8_t> columns;
  const auto down = [&](Pixels source, Canvas result) {
    II_BEST(resize_down)(source, Axis(from.height, to.height, filter).taps(wanted.y, wanted.height),
                         result);
    return finished(result);
  };
  const auto across = [&](Pixels source, Canvas result) {
    uint8_t* const room = columns.reserve(size_t{4} * kMostLanes * (source.width + 4 * kMostLanes));
    II_BEST(resize_across)(source, Axis(from.width, to.width, filter).taps(wanted.x, wanted.width),
                           result, room);
    return finished(result);
  };
  // The image between the passes is rounded to bytes, so their order shows. This is Pillow 13's.
  const int fewer_rows = from.height - to.height, fewer_columns = from.width - to.width;
  if (!fewer_columns) {
    down(in, out);
  } else if (!fewer_rows) {
    across(in, out);
  } else if (fewer_rows > 0 && fewer_rows > 2 * fewer_columns) {
    across(down(in, between.reserve({wanted.height, in.width})), out);
  } else {
    down(across(in, between.reserve({in.height, wanted.width})), out);
  }
}

}  // namespace ii
