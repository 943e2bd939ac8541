#include "pixels/remap.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/bytes.h"
#include "pixels/buffer.h"

namespace ii {
namespace {

// The first place that is used, and how many follow up to the last.
std::pair<int, int> extent(const Places& places) {
  const int last = std::max(0, *std::max_element(places.begin(), places.end()));
  int first = last;
  for (const int place : places) first = place < 0 ? first : std::min(first, place);
  return {first, last - first + 1};
}

// Where a place outside [0, size) reads, as in NumPy's pad.
int fold(int place, int size, Padding padding) {
  if (place >= 0 && place < size) return place;
  if (padding == Padding::kConstant) return -1;
  if (padding == Padding::kEdge || size == 1) return std::clamp(place, 0, size - 1);
  const int repeats_edge = padding == Padding::kSymmetric, period = 2 * (size - 1 + repeats_edge);
  place = (place % period + period) % period;
  return place < size ? place : period - place - repeats_edge;
}

// Moves through the input by repeated addition, in a fixed-point or a floating-point type.
template <typename Number, typename Floor>
void walk(Pixels in, const Number (&m)[6], Floor floor, uint32_t fill, Canvas out) {
  Number row_u = m[2], row_v = m[5];
  for (int y = 0; y < out.height; ++y, row_u += m[1], row_v += m[4]) {
    Number u = row_u, v = row_v;
    for (int x = 0; x < out.width; ++x, u += m[0], v += m[3]) {
      const int64_t column = floor(u), row = floor(v);
      const bool inside = column >= 0 && column < in.width && row >= 0 && row < in.height;
      store<uint32_t>(out.data + y * out.stride + size_t{4} * x,
                      inside ? load<uint32_t>(in.data + row * in.stride + 4 * column) : fill);
    }
  }
}

}  // namespace

Places padded_places(int size, int before, int after, Padding padding, int first, int count) {
  const int cut = std::max(0, -before), kept = size - cut - std::max(0, -after);
  Places places(count);
  for (int n = 0; n < count; ++n) {
    const int place = fold(first + n - std::max(0, before), kept, padding);
    places[n] = place < 0 ? place : cut + place;
  }
  return places;
}

Places reversed_places(int size, int first, int count) {
  Places places(count);
  for (int n = 0; n < count; ++n) places[n] = size - 1 - first - n;
  return places;
}

Places stepped_places(int size, double start, double step, int first, int count) {
  Places places(count);
  double position = start + step * 0.5;
  for (int n = -first; n < count; ++n, position += step) {
    if (n >= 0) places[n] = position < 0 || position >= size ? -1 : static_cast<int>(position);
  }
  return places;
}

Window Remapping::source() const {
  const auto [y, height] = extent(rows);
  const auto [x, width] = extent(columns);
  return {y, x, height, width};
}

void Remapping::run(Pixels in, Canvas out) const {
  const Window held = source();
  const uint32_t color = fill;  // A store of bytes could otherwise change it, for all GCC knows.
  // Padding keeps a stretch of columns in order, which is copied at once.
  const auto is_step = [](int a, int b) { return a >= 0 && b == a + 1; };
  const auto first = std::adjacent_find(columns.begin(), columns.end(), is_step);
  auto last = std::adjacent_find(first, columns.end(), std::not_fn(is_step));
  if (last != columns.end()) ++last;
  for (int y = 0; y < out.height; ++y) {
    uint8_t* to = out.data + y * out.stride;
    if (rows[y] < 0) {
      for (size_t x = 0, width = columns.size(); x < width; ++x) store<uint32_t>(to + 4 * x, color);
      continue;
    }
    const uint8_t* const from = in.data + (rows[y] - held.y) * in.stride;
    const auto place = [&](int column) { return from + size_t{4} * (column - held.x); };
    const auto pick = [&](int column) {
      store<uint32_t>(to, column < 0 ? color : load<uint32_t>(place(column)));
      to += 4;
    };
    std::for_each(columns.begin(), first, pick);
    if (first != last) to = std::copy_n(place(*first), 4 * (last - first), to);
    std::for_each(last, columns.end(), pick);
  }
}

// Pillow has three ways, which round differently: one for a map that keeps the axes, one in 16.16
// fixed point, and one for coordinates that are too large for that.
void warp_nearest(Pixels in, const double* m, uint32_t fill, Canvas out) {
  if (m[1] == 0 && m[3] == 0) {
    const Remapping remapping{stepped_places(in.height, m[5], m[4], 0, out.height),
                              stepped_places(in.width, m[2], m[0], 0, out.width), fill};
    return remapping.run(part_of(in, remapping.source()), out);
  }
  const auto fits = [m](int x, int y) {
    return std::abs(x * m[0] + y * m[1] + m[2]) < 32768 &&
           std::abs(x * m[3] + y * m[4] + m[5]) < 32768;
  };
  if (fits(0, 0) && fits(out.width, 0) && fits(0, out.height) && fits(out.width, out.height)) {
    const auto fix = [](double value) {
      return static_cast<int64_t>(std::floor(value * 65536 + 0.5));
    };
    const int64_t fixed[] = {fix(m[0]), fix(m[1]), fix(m[2] + m[0] * 0.5 + m[1] * 0.5),
                             fix(m[3]), fix(m[4]), fix(m[5] + m[3] * 0.5 + m[4] * 0.5)};
    return walk(in, fixed, [](int64_t value) { return value >> 16; }, fill, out);
  }
  const double centered[] = {m[0], m[1], m[2] + m[1] * 0.5 + m[0] * 0.5,
                             m[3], m[4], m[5] + m[4] * 0.5 + m[3] * 0.5};
  walk(
      in, centered, [](double value) { return static_cast<int64_t>(std::floor(value)); }, fill,
      out);
}

}  // namespace ii
