#include "pixels/resize.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/cpu.h"
#include "pixels/buffer.h"
#include "pixels/resize_rows.h"

namespace ii {
namespace {

constexpr double kSupports[] = {0, 1, 2, 3, 0.5, 1};  // By Filter.

// The arithmetic is in Pillow's order throughout, since a last bit can decide a rounding.
class Axis {
 public:
  Axis(int from, int to, Filter filter)
      : from_(from),
        filter_(from == to ? Filter::kBox : filter),
        scale_(1.0 * from / to),
        widening_(std::max(scale_, 1.0)),
        support_(kSupports[static_cast<int>(filter_)] * widening_) {}

  // The first input of an output, and the one after its last.
  int start(int output) const {
    return std::max(0, static_cast<int>(center(output) - support_ + 0.5));
  }
  int stop(int output) const {
    return static_cast<int>(std::min<double>(from_, center(output) + support_ + 0.5));
  }

  // Inputs count from `start(first_output)`. The taps last until the thread's next call.
  ResizeTaps taps(int first_output, int count) const {
    thread_local Scratch<int32_t> bounds;
    thread_local Scratch<uint32_t> weights;
    thread_local Scratch<double> raw;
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
    II_BEST(weigh_taps)({filter_, scale_, 1 / widening_, first_output, origin, count}, taps,
                        raw.reserve(size_t{kMostLanes} * most));
    return taps;
  }

 private:
  double center(int output) const { return (output + 0.5) * scale_; }

  const int from_;
  const Filter filter_;
  const double scale_, widening_, support_;
};

// One of the two passes. It lasts until the thread makes another.
class Pass {
 public:
  Pass(const Resizing& resizing, bool is_down, Pixels in, Window wanted)
      : is_down_(is_down), in_(in) {
    thread_local Scratch<uint8_t> room;
    const auto [from, to, filter] = resizing;
    if (is_down) {
      size_ = {wanted.height, in.width};
      taps_ = Axis(from.height, to.height, filter).taps(wanted.y, wanted.height);
      ring_.room =
          room.reserve(size_t{12} * kMostLanes * ceil_div(in.width, kMostLanes) * taps_.most);
    } else {
      size_ = {in.height, wanted.width};
      taps_ = Axis(from.width, to.width, filter).taps(wanted.x, wanted.width);
      ring_.room = room.reserve(size_t{96} * (in.width + taps_.most + 4 * kMostLanes));
    }
  }

  Size size() const { return size_; }

  // Makes the next rows of the result.
  Pixels run(Canvas out) {
    if (is_down_) {
      II_BEST(resize_down)(in_, taps_, out, ring_);
    } else {
      II_BEST(resize_across)(part_of(in_, {ring_.done, 0, out.height, in_.width}), taps_, out,
                             ring_.room);
      ring_.done += out.height;
    }
    return finished(out);
  }

 private:
  bool is_down_;
  Pixels in_;
  Size size_;
  ResizeTaps taps_;
  RowRing ring_{};
};

// Makes the first pass, if there are two.
Pass last_pass(const Resizing& resizing, Pixels in, Window wanted) {
  thread_local ImageBuffer between;
  const int fewer_rows = resizing.from.height - resizing.to.height,
            fewer_columns = resizing.from.width - resizing.to.width;
  if (!fewer_rows || !fewer_columns) return {resizing, !fewer_columns, in, wanted};
  // The image between the passes is rounded to bytes, so their order shows. This is Pillow 13's.
  const bool is_down_first = fewer_rows > 0 && fewer_rows > 2 * fewer_columns;
  Pass first(resizing, is_down_first, in, wanted);
  return {resizing, !is_down_first, first.run(between.reserve(first.size())), wanted};
}

}  // namespace

Window Resizing::source_of(Window wanted) const {
  const Axis rows(from.height, to.height, filter), columns(from.width, to.width, filter);
  const int y = rows.start(wanted.y), x = columns.start(wanted.x);
  return {y, x, rows.stop(wanted.y + wanted.height - 1) - y,
          columns.stop(wanted.x + wanted.width - 1) - x};
}

void Resizing::run(Pixels in, Window wanted, Canvas out) const {
  last_pass(*this, in, wanted).run(out);
}

void Resizing::run(Pixels in, Window wanted, RowWriter& out) const {
  thread_local ImageBuffer band;
  Pass pass = last_pass(*this, in, wanted);
  Canvas rows = band.reserve({RowWriter::kBand, wanted.width});
  for (int top = 0; top < wanted.height; top += RowWriter::kBand) {
    rows.height = std::min(RowWriter::kBand, wanted.height - top);
    out.write(pass.run(rows));
  }
}

}  // namespace ii
