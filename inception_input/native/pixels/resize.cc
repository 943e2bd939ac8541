#include "pixels/resize.h"

#include <algorithm>
#include <cmath>
#include <vector>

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
    thread_local std::vector<int32_t> bounds;
    thread_local std::vector<uint32_t> words;
    thread_local std::vector<double> weights;
    const size_t words_each = 2 * static_cast<size_t>(std::ceil(support_)) + 2;
    bounds.resize(2 * static_cast<size_t>(count));
    words.assign(words_each * count, 0);
    weights.resize(words_each);
    const int origin = start(first_output);
    const double narrowing = 1 / widening_;
    for (int n = 0; n < count; ++n) {
      const int output = first_output + n, first = start(output), length = stop(output) - first;
      double total = 0;
      for (int tap = 0; tap < length; ++tap) {
        total += weights[tap] = kernel(std::abs((tap + first - center(output) + 0.5) * narrowing));
      }
      for (int tap = 0; tap < length; ++tap) {
        const double weight = weights[tap] / total;
        const auto fixed = static_cast<int32_t>((weight < 0 ? -0.5 : 0.5) + weight * (1 << 22));
        uint32_t* const pair = &words[n * words_each + tap / 2 * 2];
        pair[0] |= static_cast<uint32_t>(fixed >> 11 & 0xFFFF) << 16 * (tap % 2);
        pair[1] |= static_cast<uint32_t>(fixed & 0x7FF) << 16 * (tap % 2);
      }
      bounds[n] = first - origin;
      bounds[count + n] = length;
    }
    return {bounds.data(), bounds.data() + count, words.data(), words_each};
  }

 private:
  double center(int output) const { return (output + 0.5) * scale_; }

  double kernel(double x) const {
    if (!cubic_) return x < 1 ? 1 - x : 0;
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
  }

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
    uint8_t* const room = columns.reserve(size_t{4} * kMostLanes * (source.width + kMostLanes));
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
