#include "pixels/resize_rows.h"

#include "pixels/pixel_lanes.h"

namespace ii::II_ISA {
namespace {

// The weighted sum of `count` vectors of pixels that lie `stride` bytes apart.
inline Words convolve(const uint8_t* from, size_t stride, int count, const uint32_t* weights) {
  Words high[3] = {}, low[3] = {};
  for (int tap = 0; tap < count; tap += 2, from += 2 * stride) {
    const Words a = load(from), b = load(tap + 1 < count ? from + stride : from);
    const Words red_green = (a & 0xFFFF) | b << 16, blue = a >> 16 | (b & 0xFFFF0000);
    const Words pairs[] = {red_green & 0xFF00FF, red_green >> 8 & 0xFF00FF, blue & 0xFF00FF};
    for (int n = 0; n < 3; ++n) {
      high[n] += multiply_pairs(pairs[n], Words{} + weights[tap]);
      low[n] += multiply_pairs(pairs[n], Words{} + weights[tap + 1]);
    }
  }
  return from_channels(
      [&](int n) { return clamp((Ints)((high[n] << 11) + low[n] + (1 << 21)) >> 22, 255); });
}

__attribute__((always_inline)) inline void transpose(Words (&square)[kLanes]) {
#pragma GCC unroll 4
  for (int round = 1; round < kLanes; round *= 2) {
    Words zipped[kLanes];
#pragma GCC unroll 8
    for (int n = 0; n < kLanes / 2; ++n) zip(square[n], square[n + kLanes / 2], zipped + 2 * n);
#pragma GCC unroll 16
    for (int n = 0; n < kLanes; ++n) square[n] = zipped[n];
  }
}

}  // namespace

void resize_down(Pixels in, ResizeTaps taps, Canvas out) {
  for (int y = 0; y < out.height; ++y) {
    const uint8_t* const from = pixel(in, taps.first[y]);
    const uint32_t* const weights = taps.weights + y * taps.words_each;
    const int count = taps.count[y];
    for (int x = 0; x < out.width; x += kLanes) {
      store(pixel(out, y, x), convolve(from + size_t{4} * x, in.stride, count, weights));
    }
  }
}

// A strip of kLanes rows is transposed, so that each of its columns is one vector. Then the sums
// are those of the other pass, whatever the scale is.
void resize_across(Pixels in, ResizeTaps taps, Canvas out, uint8_t* columns) {
  for (int top = 0; top < in.height; top += kLanes) {
    const int last_row = in.height - 1;
    for (int x = 0; x < in.width; x += kLanes) {
      Words square[kLanes];
#pragma GCC unroll 16
      for (int n = 0; n < kLanes; ++n) square[n] = load(pixel(in, clamp(top + n, last_row), x));
      transpose(square);
#pragma GCC unroll 16
      for (int n = 0; n < kLanes; ++n) store(columns + sizeof(Words) * (x + n), square[n]);
    }
    for (int x = 0; x < out.width; x += kLanes) {
      Words square[kLanes];
      for (int n = 0; n < kLanes; ++n) {
        const int column = clamp(x + n, out.width - 1);
        square[n] = convolve(columns + sizeof(Words) * taps.first[column], sizeof(Words),
                             taps.count[column], taps.weights + column * taps.words_each);
      }
      transpose(square);
#pragma GCC unroll 16
      for (int n = 0; n < kLanes; ++n) store(pixel(out, clamp(top + n, last_row), x), square[n]);
    }
  }
}

void mirror(Pixels in, Canvas out) {
  for (int y = 0; y < in.height; ++y) {
    int x = 0;
    for (; x + kLanes <= in.width; x += kLanes)
      store(pixel(out, y, x), reverse(load(pixel(in, y, in.width - x - kLanes))));
    for (; x < in.width; ++x) std::memcpy(pixel(out, y, x), pixel(in, y, in.width - 1 - x), 4);
  }
}

}  // namespace ii::II_ISA
