// Each 128-bit lane of a vector holds one row of one block.
#include "jpeg/block_rows.h"

#include <immintrin.h>

#if II_LANES == 16
#define II_WIDE(name) _mm512_##name
#else
#define II_WIDE(name) _mm256_##name
#endif

namespace ii::II_ISA {
namespace {

constexpr int kBlocks = II_LANES / 4;
typedef long long Vector __attribute__((vector_size(16 * kBlocks)));
typedef uint16_t Words __attribute__((vector_size(16 * kBlocks)));  // Unsigned, so that they wrap.

inline __m128i load_row(const int16_t* row) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(row));
}

// The same row of blocks that are `step` values apart.
inline Words load_rows(const int16_t* row, int step) {
  const __m256i low = _mm256_set_m128i(load_row(row + step), load_row(row));
#if II_LANES == 16
  const __m256i high = _mm256_set_m128i(load_row(row + 3 * step), load_row(row + 2 * step));
  return (Words)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
#else
  return (Words)low;
#endif
}

// `left` has the first four pixels of each block, and `right` the other four.
inline void store_pixels(Vector left, Vector right, uint8_t* out) {
#if II_LANES == 16
  _mm512_storeu_si512(out,
                      _mm512_permutex2var_epi64(left, Vector{0, 1, 8, 9, 2, 3, 10, 11}, right));
  _mm512_storeu_si512(out + 64,
                      _mm512_permutex2var_epi64(left, Vector{4, 5, 12, 13, 6, 7, 14, 15}, right));
#else
  _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(out),
                      _mm256_permute2x128_si256(left, right, 0x20));
  _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(out + 32),
                      _mm256_permute2x128_si256(left, right, 0x31));
#endif
}

inline Vector all(int value) { return II_WIDE(set1_epi16)(static_cast<int16_t>(value)); }
inline Words high_half(Words a, int factor) {
  return (Words)II_WIDE(mulhi_epi16)((Vector)a, all(factor));
}
inline Words shift_down(Words a, int bits) { return (Words)II_WIDE(srai_epi16)((Vector)a, bits); }
inline Words clamp(Words a, int low, int high) {
  return (Words)II_WIDE(min_epi16)(II_WIDE(max_epi16)((Vector)a, all(low)), all(high));
}

// Multiplies by factor / 256, rounding down.
inline Words scale(Words a, int factor) { return high_half(a << 2, 64 * factor); }

// Arai, Agui and Nakajima's transform, down the columns.
inline __attribute__((always_inline)) void transform(Words (&v)[8]) {
  const Words sum04 = v[0] + v[4], difference04 = v[0] - v[4], sum26 = v[2] + v[6];
  const Words turned26 = scale(v[2] - v[6], 362) - sum26;
  const Words even[] = {sum04 + sum26, difference04 + turned26, difference04 - turned26,
                        sum04 - sum26};

  const Words sum17 = v[1] + v[7], difference17 = v[1] - v[7];
  const Words sum53 = v[5] + v[3], difference53 = v[5] - v[3];
  const Words shared = scale(difference53 + difference17, 473);
  Words odd[4];
  odd[0] = sum17 + sum53;
  odd[1] = scale(difference53, -413) - difference53 + shared - odd[0];
  odd[2] = scale(sum17 - sum53, 362) - odd[1];
  odd[3] = shared - scale(difference17, 277) - odd[2];
  for (int n = 0; n < 4; ++n) {
    v[n] = even[n] + odd[n];
    v[7 - n] = even[n] - odd[n];
  }
}

// Three perfect shuffles transpose each block.
inline __attribute__((always_inline)) void transpose(Words (&v)[8]) {
  for (int round = 0; round < 3; ++round) {
    Words next[8];
    for (int n = 0; n < 4; ++n) {
      next[2 * n] = (Words)II_WIDE(unpacklo_epi16)((Vector)v[n], (Vector)v[n + 4]);
      next[2 * n + 1] = (Words)II_WIDE(unpackhi_epi16)((Vector)v[n], (Vector)v[n + 4]);
    }
    for (int n = 0; n < 8; ++n) v[n] = next[n];
  }
}

// Gives samples from -128 to 127.
inline void invert(const int16_t* blocks, const Words (&multipliers)[8], Words (&samples)[8]) {
  Words v[8];
  for (int n = 0; n < 8; ++n) v[n] = load_rows(blocks + 8 * n, 64) * multipliers[n];
  transform(v);
  transpose(v);
  transform(v);
  transpose(v);
  for (int n = 0; n < 8; ++n) samples[n] = clamp(shift_down(v[n], 5), -128, 127);
}

// JFIF's matrix in 16.16 fixed point, with whole multiples taken out so that the rest fits 16 bits.
inline void write_pixels(Words luma, Words blue, Words red, uint8_t* out) {
  const auto rounded = [](Words a, int factor) {
    return shift_down(high_half(a + a, factor) + 1, 1);
  };
  const auto green_part = [](Vector pairs) {
    const Vector sum =
        II_WIDE(madd_epi16)(pairs, II_WIDE(set1_epi32)(18734 << 16 | (65536 - 22554)));
    return II_WIDE(srai_epi32)(II_WIDE(add_epi32)(sum, II_WIDE(set1_epi32)(32768)), 16);
  };
  const Words green =
      (Words)II_WIDE(packs_epi32)(green_part(II_WIDE(unpacklo_epi16)((Vector)blue, (Vector)red)),
                                  green_part(II_WIDE(unpackhi_epi16)((Vector)blue, (Vector)red)));
  luma += 128;
  const Words r = clamp(luma + red + rounded(red, 26345), 0, 255);
  const Words g = clamp(luma - red + green, 0, 255);
  const Vector b = (Vector)clamp(luma + blue + blue + rounded(blue, -14942), 0, 255);
  const Vector rg = (Vector)(r | g << 8);
  store_pixels(II_WIDE(unpacklo_epi16)(rg, b), II_WIDE(unpackhi_epi16)(rg, b), out);
}

}  // namespace

void convert_block_row(const BlockRow& row) {
  Words multipliers[3][8], samples[3][8];
  for (int plane = 0; plane < 3; ++plane) {
    for (int n = 0; n < 8; ++n)
      multipliers[plane][n] = load_rows(row.multipliers[plane] + 8 * n, 0);
  }
  for (int block = 0; block < row.count; block += kBlocks) {
    for (int plane = 0; plane < 3; ++plane) {
      invert(row.blocks[plane] + 64 * block, multipliers[plane], samples[plane]);
    }
    for (int y = 0; y < 8; ++y) {
      write_pixels(samples[0][y], samples[1][y], samples[2][y],
                   row.pixels + y * row.stride + 32 * block);
    }
  }
}

}  // namespace ii::II_ISA
