#include "png/filters.h"

#include <algorithm>
#include <array>

#include "base/scratch.h"

namespace ii {
namespace {

// A pixel depends on its left neighbour, so one row at a time would leave the processor waiting.
// Four rows therefore share a vector, each one pixel behind the row above it.
constexpr int kRows = 4;

typedef uint8_t Levels __attribute__((vector_size(4 * kRows)));
typedef uint32_t Quad __attribute__((vector_size(4 * kRows)));

inline Levels lower(Levels a, Levels b) { return a < b ? a : b; }
inline Levels higher(Levels a, Levels b) { return a > b ? a : b; }
inline Levels distance(Levels a, Levels b) { return higher(a, b) - lower(a, b); }
inline Levels choose(Levels mask, Levels a, Levels b) { return b ^ ((a ^ b) & mask); }

inline Quad one_row_down(Quad pixels) {
#if defined(__clang__)
  return __builtin_shufflevector(Quad{}, pixels, 3, 4, 5, 6);
#else
  return __builtin_shuffle(Quad{}, pixels, Quad{3, 4, 5, 6});
#endif
}

// Whichever of the three is nearest to left + above - corner, without leaving eight bits. If both
// differ from the corner in the same direction, the corner cannot be the one.
inline Levels paeth(Levels left, Levels above, Levels corner) {
  const Levels to_left = distance(above, corner), to_above = distance(left, corner);
  const Levels to_corner =
      distance(to_left, to_above) | (Levels)((above <= corner) == (left <= corner));
  const Levels nearer = choose((Levels)(to_left <= to_above), left, above);
  return choose((Levels)(lower(to_left, to_above) <= to_corner), nearer, corner);
}

template <int kChannels>
inline uint32_t load_pixel(const uint8_t* at) {
  if constexpr (kChannels == 3) return load<uint32_t>(at - 1) >> 8;  // Nothing may follow the last.
  uint32_t pixel = 0;
  std::memcpy(&pixel, at, kChannels);
  return pixel;
}

// The rows of `out` need room for kRows pixels before and after them. `top` is the row above.
template <int kChannels, bool kHasAverage>
void unfilter_rows(const uint8_t* const (&in)[kRows], const uint8_t* top, uint8_t* out,
                   size_t stride, int width) {
  const Quad filters{in[0][0], in[1][0], in[2][0], in[3][0]};
  const Levels is_left = (Levels)(filters == +kLeft), is_above = (Levels)(filters == +kAbove);
  const Levels is_average = (Levels)(filters == +kAverage), is_paeth = (Levels)(filters == +kPaeth);
  const uint8_t *const first = in[0] + 1, *const second = in[1] + 1, *const third = in[2] + 1,
                       *const fourth = in[3] + 1;
  Levels left{}, corner{};
  const auto step = [&](ptrdiff_t x, auto load_at) {
    const Quad stored{load_at(first, x), load_at(second, x - 1), load_at(third, x - 2),
                      load_at(fourth, x - 3)};
    const auto above = (Levels)(one_row_down((Quad)left) | Quad{load<uint32_t>(top + 4 * x)});
    Levels rest = (Levels)stored + ((left & is_left) | (above & is_above));
    if (kHasAverage) rest += ((left & above) + ((left ^ above) >> 1)) & is_average;
    left = rest + (paeth(left, above, corner) & is_paeth);
    corner = above;
    for (int n = 0; n < kRows; ++n)
      store<uint32_t>(out + n * stride + 4 * (x - n), ((Quad)left)[n]);
  };
  // A row that has not begun sees only zeros, and so stays at zero.
  const auto at_edge = [&](const uint8_t* row, ptrdiff_t x) {
    return x >= 0 && x < width ? load_pixel<kChannels>(row + kChannels * x) : 0;
  };
  const auto within = [](const uint8_t* row, ptrdiff_t x) {
    return load_pixel<kChannels>(row + kChannels * x);
  };
  ptrdiff_t x = 0;
  for (; x < kRows - 1; ++x) step(x, at_edge);
  for (; x < width; ++x) step(x, within);
  for (; x < width + kRows - 1; ++x) step(x, at_edge);
}

template <bool kHasAverage>
constexpr std::array kByChannels{unfilter_rows<1, kHasAverage>, unfilter_rows<2, kHasAverage>,
                                 unfilter_rows<3, kHasAverage>, unfilter_rows<4, kHasAverage>};

}  // namespace

Canvas unfilter(const PngHeader& header, Bytes rows, Window window) {
  const auto row = [&](int y) { return &rows[y * header.row_bytes()]; };
  const int width = window.x + window.width, end = window.y + window.height;
  int start = window.y;
  while (start > 0 && *row(start) >= kAbove) --start;
  thread_local Scratch<uint8_t> scratch;
  const size_t stride = 64 * (static_cast<size_t>(width) / 16 + 2);
  uint8_t* const zeros = scratch.reserve(stride * (end - start + kRows + 1) + Pixels::kSlack);
  std::memset(zeros, 0, stride);
  uint8_t* const out = zeros + stride;
  for (int y = start; y < end; y += kRows) {
    const uint8_t* in[kRows];
    for (int n = 0; n < kRows; ++n) in[n] = row(std::min(y + n, end - 1));
    const bool has_average = std::ranges::any_of(in, [](auto* at) { return *at == kAverage; });
    uint8_t* const first = out + (y - start) * stride;
    (has_average ? kByChannels<true> : kByChannels<false>)[header.channels - 1](
        in, first - stride, first, stride, width);
  }
  return {out + (window.y - start) * stride + size_t{4} * window.x, stride, window.height,
          window.width};
}

}  // namespace ii
