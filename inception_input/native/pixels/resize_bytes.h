// The passes of the resize for AVX-512, which has dot products of bytes.
//
// Pillow's weights have 22 fractional bits, so each is split into three bytes. The same part of
// four taps shares one word.
#pragma once

#include "pixels/pixel_lanes.h"
#include "pixels/resize_taps.h"

namespace ii::II_ISA {
namespace {

constexpr int kTogether = 4, kParts = 3;

// Three signed bytes, the lowest first.
inline Words part_of(Ints weight, int part) {
  return (Words)(((weight + 0x8080) ^ 0x8080) >> 8 * part & 255);
}

// The sums of one channel, for which each lane gets the bytes of four taps at a time.
struct Sum {
  __m512i parts[kParts] = {{}, {}, _mm512_set1_epi32(1 << 5)};  // The last will round.

  void add(__m512i levels, const Words (&weights)[kParts]) {
    for (int n = 0; n < kParts; ++n) {
      parts[n] = _mm512_dpbusd_epi32(parts[n], levels, (__m512i)weights[n]);
    }
  }
  __m512i level() const {
    return (__m512i)((Ints)((((Words)parts[2] << 8) + (Words)parts[1]) +
                            (Words)((Ints)parts[0] >> 8)) >>
                     14);
  }
};

inline Words to_pixels(const Sum (&sums)[3]) {
  const __m512i blue = sums[2].level();
  const __m512i planes = _mm512_packus_epi16(_mm512_packs_epi32(sums[0].level(), sums[1].level()),
                                             _mm512_packs_epi32(blue, blue));
  return (Words)_mm512_shuffle_epi8(planes,
                                    (__m512i)((lane_numbers() & 3) * 0x10101 + int(0x80080400)));
}

// Takes from each lane of a and b the bytes that `pattern` numbers. Those of b count from 64.
inline __m512i pick_bytes(__m512i a, __m512i b, int pattern) {
  return _mm512_permutex2var_epi8(a, (__m512i)(lane_numbers() * 0x04040404 + pattern), b);
}

// The weighted sum of `count` vectors of pixels that lie `stride` bytes apart.
__attribute__((always_inline)) inline Words convolve(const uint8_t* from, size_t stride, int count,
                                                     const uint32_t* words, size_t padded) {
  Sum sums[3];
  for (int tap = 0; tap < count; tap += kTogether, words += kParts * padded) {
    __m512i in[kTogether];
    for (int n = 0; n < kTogether; ++n) {
      in[n] = _mm512_loadu_si512(from + (tap + n < count ? tap + n : tap) * stride);
    }
    const Words weights[] = {Words{} + words[0], Words{} + words[padded],
                             Words{} + words[2 * padded]};
    const __m512i first = pick_bytes(in[0], in[1], 0x41014000),
                  second = pick_bytes(in[2], in[3], 0x41014000);
    sums[0].add(pick_bytes(first, second, 0x41400100), weights);
    sums[1].add(pick_bytes(first, second, 0x43420302), weights);
    sums[2].add(_mm512_mask_blend_epi16(0xAAAAAAAA, pick_bytes(in[0], in[1], 0x42024202),
                                        pick_bytes(in[2], in[3], 0x42024202)),
                weights);
  }
  return to_pixels(sums);
}

// Up to a scale of about four, the inputs of a vector of outputs lie in one vector of each channel.
bool inputs_lie_close(ResizeTaps taps) {
  for (size_t x = 0; x < taps.padded; x += kLanes) {
    if (taps.first[x + kLanes - 1] - taps.first[x] + kTogether > 64) return false;
  }
  return true;
}

void resize_across_planes(Pixels in, ResizeTaps taps, Canvas out, uint8_t* planes) {
  const size_t plane = (in.width + 2 * kLanes - 1) / (2 * kLanes) * size_t{2 * kLanes};
  const Ints red_green =
      (lane_numbers() & 7) * 0x10101010 + 0x0C080400 + (lane_numbers() >> 3) * 0x01010101;
  for (int y = 0; y < in.height; ++y) {
    for (int x = 0; x < in.width; x += 2 * kLanes) {
      const __m512i a = load<__m512i>(pixel(in, y, x)), b = load<__m512i>(pixel(in, y, x + kLanes));
      const __m512i two = _mm512_permutex2var_epi8(a, (__m512i)red_green, b);
      const __m512i blue = _mm512_permutex2var_epi8(a, (__m512i)(red_green + 0x02020202), b);
      store(planes + x, _mm512_castsi512_si256(two));
      store(planes + plane + x, _mm512_extracti64x4_epi64(two, 1));
      store(planes + 2 * plane + x, _mm512_castsi512_si256(blue));
    }
    for (int x = 0; x < out.width; x += kLanes) {
      const Ints places = (load<Ints>(taps.first + x) - taps.first[x]) * 0x01010101 + 0x03020100;
      const uint8_t* const from = planes + taps.first[x];
      const uint32_t* words = taps.weights + x;
      Sum sums[3];
      for (int tap = 0; tap < taps.most; tap += kTogether, words += kParts * taps.padded) {
        const Words weights[] = {load(words), load(words + taps.padded),
                                 load(words + 2 * taps.padded)};
        for (int n = 0; n < 3; ++n) {
          sums[n].add(
              _mm512_permutexvar_epi8((__m512i)places, load<__m512i>(from + n * plane + tap)),
              weights);
        }
      }
      store(pixel(out, y, x), to_pixels(sums));
    }
  }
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

// `weight(tap)` gives the fixed-point weights of the outputs from `at` on.
template <typename Weight>
void store_weights(ResizeTaps taps, size_t at, Weight weight) {
  uint32_t* to = taps.weights + at;
  for (int tap = 0; tap < taps.most; tap += kTogether) {
    Words words[kParts] = {};
    for (int n = 0; n < kTogether && tap + n < taps.most; ++n) {
      const Ints fixed = weight(tap + n);
      for (int part = 0; part < kParts; ++part) words[part] |= part_of(fixed, part) << 8 * n;
    }
    for (int part = 0; part < kParts; ++part, to += taps.padded) store(to, words[part]);
  }
}

}  // namespace

void resize_down(Pixels in, ResizeTaps taps, Canvas out, RowRing& ring) {
  for (int y = 0; y < out.height; ++y) {
    const uint8_t* const from = pixel(in, taps.first[ring.done + y]);
    const int count = taps.count[ring.done + y];
    const uint32_t* const words = taps.weights + ring.done + y;
    for (int x = 0; x < out.width; x += kLanes) {
      store(pixel(out, y, x), convolve(from + size_t{4} * x, in.stride, count, words, taps.padded));
    }
  }
  ring.done += out.height;
}

// A strip of kLanes rows is transposed, so that each of its columns is one vector. Then the sums
// are those of the other pass, whatever the scale is.
void resize_across(Pixels in, ResizeTaps taps, Canvas out, uint8_t* room) {
  if (inputs_lie_close(taps)) return resize_across_planes(in, taps, out, room);
  uint8_t* const columns = room;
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
        const int column = x + n;
        square[n] = convolve(columns + sizeof(Words) * taps.first[column], sizeof(Words),
                             taps.count[column], taps.weights + column, taps.padded);
      }
      transpose(square);
#pragma GCC unroll 16
      for (int n = 0; n < kLanes; ++n) store(pixel(out, clamp(top + n, last_row), x), square[n]);
    }
  }
}

}  // namespace ii::II_ISA
