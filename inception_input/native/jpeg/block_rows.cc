// Each 128-bit lane of a vector holds one row of one block.
#include "jpeg/block_rows.h"

#include <immintrin.h>

#if II_LANES == 16
#define II_WIDE(name) _mm512_##name
#else
#define II_WIDE(name) _mm256_##name
#endif

#define II_INLINE inline __attribute__((always_inline))

namespace ii::II_ISA {
namespace {

constexpr int kBlocks = II_LANES / 4;
typedef long long Vector __attribute__((vector_size(16 * kBlocks)));
typedef uint16_t Words __attribute__((vector_size(16 * kBlocks)));  // Unsigned, so that they wrap.

typedef uint32_t Sums __attribute__((vector_size(16 * kBlocks)));

constexpr int kWords = 8 * kBlocks;

inline Words load(const int16_t* address) {
  Words words;
  __builtin_memcpy(&words, address, sizeof words);
  return words;
}

inline void store(void* address, Words words) { __builtin_memcpy(address, &words, sizeof words); }

// Each of a's words, followed by b's.
inline void zip(Words a, Words b, Words (&out)[2]) {
  const Vector low = II_WIDE(unpacklo_epi16)((Vector)a, (Vector)b);
  const Vector high = II_WIDE(unpackhi_epi16)((Vector)a, (Vector)b);
#if II_LANES == 16
  out[0] = (Words)_mm512_permutex2var_epi64(low, Vector{0, 1, 8, 9, 2, 3, 10, 11}, high);
  out[1] = (Words)_mm512_permutex2var_epi64(low, Vector{4, 5, 12, 13, 6, 7, 14, 15}, high);
#else
  out[0] = (Words)_mm256_permute2x128_si256(low, high, 0x20);
  out[1] = (Words)_mm256_permute2x128_si256(low, high, 0x31);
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
II_INLINE void transform_fast(Words (&v)[8]) {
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

// a * x + b * y for each pair of words (a, b).
inline Sums weigh(Vector pairs, int x, int y) {
  return (Sums)II_WIDE(madd_epi16)(pairs, II_WIDE(set1_epi32)(y * 65536 + (x & 0xFFFF)));
}

// Loeffler, Ligtenberg and Moschytz's transform, down the columns, with 13 fractional bits. The
// first sums wrap at 16 bits, as libjpeg-turbo's do in a damaged file.
template <int kDroppedBits>
II_INLINE void transform_accurately(Words (&v)[8]) {
  Vector out[2][8];
#pragma GCC unroll 2
  for (int half = 0; half < 2; ++half) {
    const auto pair = [&](Words a, Words b) {
      return half ? II_WIDE(unpackhi_epi16)((Vector)a, (Vector)b)
                  : II_WIDE(unpacklo_epi16)((Vector)a, (Vector)b);
    };
    const Vector p04 = pair(v[0] + v[4], v[0] - v[4]), p26 = pair(v[2], v[6]);
    const int rounding = 1 << (kDroppedBits - 1);
    const Sums sum = weigh(p04, 8192, 0) + rounding, difference = weigh(p04, 0, 8192) + rounding;
    const Sums outer = weigh(p26, 10703, 4433), inner = weigh(p26, 4433, -10704);
    const Sums even[] = {sum + outer, difference + inner, difference - inner, sum - outer};

    const Vector p17 = pair(v[1], v[7]), p35 = pair(v[3], v[5]);
    const Vector crossed = pair(v[1] + v[5], v[3] + v[7]);
    const Sums first = weigh(crossed, 6437, 9633), second = weigh(crossed, 9633, -6436);
    const Sums odd[] = {weigh(p17, 4926, -7373) + first, weigh(p35, 4177, -20995) + second,
                        weigh(p35, -20995, -4176) + first, weigh(p17, -7373, -4927) + second};
    for (int n = 0; n < 4; ++n) {
      out[half][n] = II_WIDE(srai_epi32)((Vector)(even[n] + odd[n]), kDroppedBits);
      out[half][7 - n] = II_WIDE(srai_epi32)((Vector)(even[n] - odd[n]), kDroppedBits);
    }
  }
  for (int n = 0; n < 8; ++n) {
    v[n] = (Words)II_WIDE(packs_epi32)(out[0][n], out[1][n]);
  }
}

// Three perfect shuffles transpose each block.
II_INLINE void transpose(Words (&v)[8]) {
  for (int round = 0; round < 3; ++round) {
    Words next[8];
    for (int n = 0; n < 4; ++n) {
      next[2 * n] = (Words)II_WIDE(unpacklo_epi16)((Vector)v[n], (Vector)v[n + 4]);
      next[2 * n + 1] = (Words)II_WIDE(unpackhi_epi16)((Vector)v[n], (Vector)v[n + 4]);
    }
    for (int n = 0; n < 8; ++n) v[n] = next[n];
  }
}

// libjpeg-turbo takes a short cut for a block with nothing `below` its `top` row. In a damaged file
// that wraps around, where the first pass of the transform saturates.
II_INLINE void wrap_flat_blocks(Words top, Words below, Words (&v)[8]) {
  const auto excess = (Vector)((top + 8192) >> 14);
#if II_LANES == 16
  if (__builtin_expect(!_mm512_test_epi64_mask(excess, excess), 1)) return;
#else
  if (__builtin_expect(_mm256_testz_si256(excess, excess), 1)) return;
#endif
  const Vector is_zero = (Vector)below == 0;
  const auto is_flat = (Words)(is_zero & II_WIDE(alignr_epi8)(is_zero, is_zero, 8));
  for (int n = 0; n < 8; ++n) v[n] = (top << 2 & is_flat) | (v[n] & ~is_flat);
}

// Takes kBlocks blocks from number `first` on, and writes eight rows of samples from -128 to 127.
template <bool kFast>
inline void invert(Blocks blocks, int first, int16_t* samples, size_t stride) {
  const int within = first % kBlockGroup;
  int16_t* const rows = blocks.coefficients + 64 * (first - within) + 8 * within;
  Words v[8], below{};
  for (int n = 0; n < 8; ++n) {
    if (n) below |= load(rows + 8 * kBlockGroup * n);
    const auto steps = _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(blocks.multipliers) + n);
#if II_LANES == 16
    v[n] = load(rows + 8 * kBlockGroup * n) * (Words)_mm512_broadcast_i32x4(steps);
#else
    v[n] = load(rows + 8 * kBlockGroup * n) * (Words)_mm256_broadcastsi128_si256(steps);
#endif
    store(rows + 8 * kBlockGroup * n, Words{});
  }
  const Words top = v[0];
  kFast ? transform_fast(v) : transform_accurately<11>(v);
  if (!kFast) wrap_flat_blocks(top, below, v);
  transpose(v);
  kFast ? transform_fast(v) : transform_accurately<18>(v);
  transpose(v);
  for (int n = 0; n < 8; ++n) {
    store(samples + n * stride, clamp(kFast ? shift_down(v[n], 5) : v[n], -128, 127));
  }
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
  const Words b = clamp(luma + blue + blue + rounded(blue, -14942), 0, 255);
  Words pixels[2];
  zip(r | g << 8, b, pixels);
  store(out, pixels[0]);
  store(out + sizeof(Words), pixels[1]);
}

// libjpeg's "fancy" upsampling: three parts of the nearest sample to one of the next, on each axis.
template <bool kDownToo>
II_INLINE void upsample(HalfRow row, int x, Words (&out)[2]) {
  const auto column = [&](int at) {
    return kDownToo ? 3 * load(row.near + at) + load(row.far + at) : load(row.near + at);
  };
  const Words own = 3 * column(x);
  zip(shift_down(own + column(x - 1) + (kDownToo ? 8 : 1), kDownToo ? 4 : 2),
      shift_down(own + column(x + 1) + (kDownToo ? 7 : 2), kDownToo ? 4 : 2), out);
}

template <bool kDownToo>
void convert_upsampled(const int16_t* luma, HalfRow blue, HalfRow red, int width, uint8_t* pixels) {
  for (int x = 0; x < width; x += 2 * kWords) {
    Words blues[2], reds[2];
    upsample<kDownToo>(blue, x / 2, blues);
    upsample<kDownToo>(red, x / 2, reds);
    for (int n = 0; n < 2; ++n) {
      write_pixels(load(luma + x + n * kWords), blues[n], reds[n], pixels + 4 * (x + n * kWords));
    }
  }
}

}  // namespace

void convert_blocks(const Blocks* components, int count, bool fast_dct, uint8_t* pixels,
                    size_t stride) {
  alignas(64) int16_t samples[3][8 * kWords] = {};
  for (int block = 0; block < count; block += kBlocks) {
    for (int n = 0; n < 3 && components[n].coefficients; ++n) {
      fast_dct ? invert<true>(components[n], block, samples[n], kWords)
               : invert<false>(components[n], block, samples[n], kWords);
    }
    for (int y = 0; y < 8; ++y) {
      write_pixels(load(samples[0] + y * kWords), load(samples[1] + y * kWords),
                   load(samples[2] + y * kWords), pixels + y * stride + 32 * block);
    }
  }
}

void invert_blocks(Blocks blocks, int count, bool fast_dct, int16_t* samples, size_t stride) {
  for (int block = 0; block < count; block += kBlocks) {
    fast_dct ? invert<true>(blocks, block, samples + 8 * block, stride)
             : invert<false>(blocks, block, samples + 8 * block, stride);
  }
}

void convert_subsampled(const int16_t* luma, HalfRow blue, HalfRow red, int width,
                        uint8_t* pixels) {
  (blue.far ? convert_upsampled<true> : convert_upsampled<false>)(luma, blue, red, width, pixels);
}

}  // namespace ii::II_ISA
