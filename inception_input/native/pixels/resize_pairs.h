// The passes of the resize for instruction sets that multiply pairs of 16-bit numbers.
//
// Pillow's weights have 22 fractional bits. So each level p is expanded, once, to the pair
// (p, 256p - 32768), and each weight w to (w & 255, w >> 8). One multiplication is then a whole
// tap, less 32768 * (w >> 8), which the sum's starting value makes up for.
#pragma once

#include "pixels/pixel_lanes.h"
#include "pixels/resize_taps.h"

namespace ii::II_ISA {
namespace {

#define II_INLINE __attribute__((always_inline))

// The expanded levels of a vector of pixels.
struct Expanded {
  Words channels[3];
};

#if II_LANES == 8

II_INLINE inline Words shuffle_bytes(Words bytes, Ints pattern) {
  return (Words)_mm256_shuffle_epi8((__m256i)bytes, (__m256i)pattern);
}

II_INLINE inline Words doubled(Words pixels, int n) {
  return shuffle_bytes(pixels, (Ints{0, 4, 8, 12, 0, 4, 8, 12} + n) * 0x01000001 + 0x808000);
}

II_INLINE inline Words to_pixels(Ints red, Ints green, Ints blue) {
  const __m256i planes = _mm256_packus_epi16(_mm256_packs_epi32((__m256i)red, (__m256i)green),
                                             _mm256_packs_epi32((__m256i)blue, (__m256i)blue));
  return shuffle_bytes((Words)planes, Ints{0, 1, 2, 3, 0, 1, 2, 3} * 0x10101 + int(0x80080400));
}

// Four pixels of rows[0] in the first half, and of rows[4] in the second.
II_INLINE inline Words load_fours(const uint8_t* const* rows, size_t at) {
  return (Words)_mm256_set_m128i(load<__m128i>(rows[4] + at), load<__m128i>(rows[0] + at));
}
II_INLINE inline void store_fours(uint8_t* const* rows, size_t at, Words pixels) {
  store(rows[0] + at, _mm256_castsi256_si128((__m256i)pixels));
  store(rows[4] + at, _mm256_extracti128_si256((__m256i)pixels, 1));
}

II_INLINE inline void zip_fours(Words a, Words b, Words* out) {
  out[0] = (Words)_mm256_unpacklo_epi32((__m256i)a, (__m256i)b);
  out[1] = (Words)_mm256_unpackhi_epi32((__m256i)a, (__m256i)b);
}

#else

inline Words doubled(Words pixels, int n) {
  const Words level = (Words)channel(pixels, n);
  return level | level << 24;
}

inline Words to_pixels(Ints red, Ints green, Ints blue) {
  return (Words)(clamp(red, 255) | clamp(green, 255) << 8 | clamp(blue, 255) << 16);
}

inline Words load_fours(const uint8_t* const* rows, size_t at) { return load(rows[0] + at); }
inline void store_fours(uint8_t* const* rows, size_t at, Words pixels) {
  store(rows[0] + at, pixels);
}
inline void zip_fours(Words a, Words b, Words* out) { zip(a, b, out); }

#endif

// Transposes each square of four lanes by four vectors.
II_INLINE inline void transpose_fours(Words (&square)[4]) {
  Words zipped[4];
  zip_fours(square[0], square[2], zipped);
  zip_fours(square[1], square[3], zipped + 2);
  zip_fours(zipped[0], zipped[2], square);
  zip_fours(zipped[1], zipped[3], square + 2);
}

II_INLINE inline void expand(Words pixels, Expanded& out) {
#pragma GCC unroll 3
  for (int n = 0; n < 3; ++n) out.channels[n] = doubled(pixels, n) ^ 0x80000000;
}

// The sum over `count` taps, which is kTaps unless that is 0.
template <int kTaps, typename Input, typename Weight>
II_INLINE inline Words convolve(int count, Words start, Input input, Weight weight) {
  Words red = start, green = start, blue = start;
  const auto add = [&](int tap) II_INLINE {
    const Words* const levels = input(tap).channels;
    const Words pair = weight(tap);
    red += multiply_pairs(levels[0], pair);
    green += multiply_pairs(levels[1], pair);
    blue += multiply_pairs(levels[2], pair);
#if II_LANES == 8
    asm("" : "+x"(red), "+x"(green), "+x"(blue));  // Or GCC multiplies all first, and spills.
#endif
  };
  if constexpr (kTaps) {
#pragma GCC unroll 16
    for (int tap = 0; tap < kTaps; ++tap) add(tap);
  } else {
    for (int tap = 0; tap < count; ++tap) add(tap);
  }
  return to_pixels((Ints)red >> 22, (Ints)green >> 22, (Ints)blue >> 22);
}

// Calls `work.operator()<count>()`, with 0 for a count that has no code of its own.
template <int kTaps = 8, typename Work>
II_INLINE inline void for_taps(int count, Work work) {
  if constexpr (kTaps < 2) {
    work.template operator()<0>();
  } else {
    count == kTaps ? work.template operator()<kTaps>() : for_taps<kTaps - 1>(count, work);
  }
}

// An output's starting value, and then its weights.
inline uint32_t* words_of(ResizeTaps taps, size_t output) {
  return taps.weights + output * (taps.most + 1);
}

// `weight(tap)` gives the fixed-point weights of the outputs from `at` on.
template <typename Weight>
void store_weights(ResizeTaps taps, size_t at, Weight weight) {
  const auto scatter = [&](int place, Words words) {
    for (int lane = 0; lane < kLanes; ++lane) words_of(taps, at + lane)[place] = words[lane];
  };
  Words start = Words{} + (1 << 21);
  for (int tap = 0; tap < taps.most; ++tap) {
    const Ints fixed = weight(tap);
    const Words upper = (Words)(fixed >> 8);
    start += upper << 15;
    scatter(tap + 1, (Words)(fixed & 255) | upper << 16);
  }
  scatter(0, start);
}

template <int kTaps>
void sum_rows(const Expanded* ring, int rows, size_t length, int first, int count,
              const uint32_t* words, uint8_t* out) {
  const Expanded *const top = ring + first % rows * length, *const end = ring + rows * length;
  const auto row = [=](int tap) {
    const ptrdiff_t ahead = tap * length;
    return ahead < end - top ? top + ahead : ring + (ahead - (end - top));
  };
  const Expanded* inputs[kTaps + 1] = {};
  Words weights[kTaps + 1] = {};
  for (int tap = 0; tap < kTaps; ++tap) {
    inputs[tap] = row(tap);
    weights[tap] = Words{} + words[tap + 1];
  }
  const Words start = Words{} + words[0];
  for (size_t x = 0; x < length; ++x) {
    store(out + sizeof(Words) * x,
          convolve<kTaps>(
              count, start,
              [&](int tap) II_INLINE -> auto& { return (kTaps ? inputs[tap] : row(tap))[x]; },
              [&](int tap) II_INLINE { return kTaps ? weights[tap] : Words{} + words[tap + 1]; }));
  }
}

// A strip of kLanes rows is transposed, so that each of its columns is one vector. Then the sums
// are those of the other pass, whatever the scale is.
template <int kTaps>
void sum_columns(const uint8_t* const* in, const ResizeTaps taps, uint8_t* const* out, int width,
                 Expanded* columns) {
  constexpr int kHeld = 96;  // So many columns stay in the first cache.
  int first = 0, ready = 0;  // `columns` holds the inputs between these.
  for (int x = 0; x < width; x += 4) {
    if (taps.first[x] - first > kHeld + 4 * taps.most) first = ready = taps.first[x];
    for (const int needed = taps.first[x + 3] + taps.count[x + 3]; ready < needed; ready += 4) {
      Words square[4];
#pragma GCC unroll 4
      for (int n = 0; n < 4; ++n) square[n] = load_fours(in + n, size_t{4} * ready);
      transpose_fours(square);
#pragma GCC unroll 4
      for (int n = 0; n < 4; ++n) expand(square[n], columns[ready - first + n]);
    }
    Words square[4];
#pragma GCC unroll 4
    for (int n = 0; n < 4; ++n) {
      // The taps after an output's last weigh nothing, so it does not matter what they read.
      const Expanded* const inputs = columns + (taps.first[x + n] - first);
      const uint32_t* const words =
          taps.weights + size_t(x + n) * ((kTaps ? kTaps : taps.most) + 1);
      square[n] = convolve<kTaps>(
          taps.most, Words{} + words[0], [=](int tap) II_INLINE -> auto& { return inputs[tap]; },
          [=](int tap) II_INLINE { return Words{} + words[tap + 1]; });
    }
    transpose_fours(square);
#pragma GCC unroll 4
    for (int n = 0; n < 4; ++n) store_fours(out + n, size_t{4} * x, square[n]);
  }
}

}  // namespace

void resize_down(Pixels in, ResizeTaps taps, Canvas out, RowRing& ring) {
  auto* const rows = reinterpret_cast<Expanded*>(ring.room);
  const size_t length = (in.width + kLanes - 1) / kLanes;
  for (int y = 0; y < out.height; ++y) {
    const int first = taps.first[ring.done + y], count = taps.count[ring.done + y];
    for (; ring.ready < first + count; ++ring.ready) {
      const uint8_t* const from = pixel(in, ring.ready);
      Expanded* const to = rows + ring.ready % taps.most * length;
      for (size_t x = 0; x < length; ++x) expand(load(from + sizeof(Words) * x), to[x]);
    }
    for_taps(count, [&]<int kTaps>() {
      sum_rows<kTaps>(rows, taps.most, length, first, count, words_of(taps, ring.done + y),
                      pixel(out, y));
    });
  }
  ring.done += out.height;
}

void resize_across(Pixels in, ResizeTaps taps, Canvas out, uint8_t* room) {
  for (int top = 0; top < in.height; top += kLanes) {
    const uint8_t* from[kLanes];
    uint8_t* to[kLanes];
    for (int n = 0; n < kLanes; ++n) {
      from[n] = pixel(in, clamp(top + n, in.height - 1));
      to[n] = pixel(out, clamp(top + n, in.height - 1));
    }
    for_taps(taps.most, [&]<int kTaps>() {
      sum_columns<kTaps>(from, taps, to, out.width, reinterpret_cast<Expanded*>(room));
    });
  }
}

}  // namespace ii::II_ISA
