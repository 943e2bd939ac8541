// The few operations of pixels.cc that differ by instruction set. The rest is written with the
// compilers' generic vectors, which become AVX2, SSE2 or NEON.
#pragma once

#include <cstring>

#include "pixels.h"

#ifdef II_AVX2
#include <immintrin.h>
#define II_ISA avx2
#else
#define II_ISA portable
#endif

namespace ii::II_ISA {

#ifdef II_AVX2
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

typedef float Floats __attribute__((vector_size(4 * kLanes), may_alias));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes), may_alias));

// These take aligned addresses.
inline Floats& at(float* address) { return *reinterpret_cast<Floats*>(address); }
inline Floats at(const float* address) { return *reinterpret_cast<const Floats*>(address); }

inline Floats all(float value) { return value - Floats{}; }
inline Floats abs(Floats value) { return (Floats)((Ints)value & 0x7FFFFFFF); }

inline int32_t pixel_at(const uint8_t* row, int32_t index) {
  int32_t pixel;
  std::memcpy(&pixel, row + 4 * static_cast<ptrdiff_t>(index), 4);
  return pixel;
}

#ifdef II_AVX2

inline Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
inline Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }

// Fetches one pixel for each lane. The indices rise or fall, and span at most kReach pixels, or
// any number if it is 0. Permuting a loaded stretch is far cheaper than the gather instruction.
template <int kReach>
inline Ints gather(const uint8_t* row, const int32_t* index) {
  if constexpr (kReach == 0) {
    return Ints{pixel_at(row, index[0]), pixel_at(row, index[1]), pixel_at(row, index[2]),
                pixel_at(row, index[3]), pixel_at(row, index[4]), pixel_at(row, index[5]),
                pixel_at(row, index[6]), pixel_at(row, index[7])};
  } else {
    const int32_t first = index[0] < index[7] ? index[0] : index[7];
    const Ints lane = *reinterpret_cast<const Ints*>(index) - first;
    const auto* stretch = reinterpret_cast<const __m256i_u*>(row + 4 * static_cast<size_t>(first));
    const auto pick = [lane](const __m256i_u* from) {
      return (Ints)_mm256_permutevar8x32_epi32(_mm256_loadu_si256(from), (__m256i)lane);
    };
    if constexpr (kReach <= 8) return pick(stretch);
    return lane > 7 ? pick(stretch + 1) : pick(stretch);
  }
}

// Writes 3 * kLanes values: r0 g0 b0 r1 and so on.
inline void interleave(Floats red, Floats green, Floats blue, float* out) {
  const __m256 r = _mm256_permutevar8x32_ps(red, _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5));
  const __m256 g = _mm256_permutevar8x32_ps(green, _mm256_setr_epi32(5, 0, 3, 6, 1, 4, 7, 2));
  const __m256 b = _mm256_permutevar8x32_ps(blue, _mm256_setr_epi32(2, 5, 0, 3, 6, 1, 4, 7));
  at(out) = _mm256_blend_ps(_mm256_blend_ps(r, g, 0x92), b, 0x24);
  at(out + 8) = _mm256_blend_ps(_mm256_blend_ps(r, g, 0x24), b, 0x49);
  at(out + 16) = _mm256_blend_ps(_mm256_blend_ps(r, g, 0x49), b, 0x92);
}

inline void store_halves(Floats values, void* out) {
  _mm_storeu_si128(static_cast<__m128i_u*>(out), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

#else

#if defined(__aarch64__)
// These become one instruction each on NEON, where the comparison and choice below are two.
inline Floats min(Floats a, Floats b) {
  for (int n = 0; n < kLanes; ++n) a[n] = __builtin_fminf(a[n], b[n]);
  return a;
}
inline Floats max(Floats a, Floats b) {
  for (int n = 0; n < kLanes; ++n) a[n] = __builtin_fmaxf(a[n], b[n]);
  return a;
}
#else
inline Floats min(Floats a, Floats b) { return a < b ? a : b; }
inline Floats max(Floats a, Floats b) { return a > b ? a : b; }
#endif

template <int kReach>
inline Ints gather(const uint8_t* row, const int32_t* index) {
  return Ints{pixel_at(row, index[0]), pixel_at(row, index[1]), pixel_at(row, index[2]),
              pixel_at(row, index[3])};
}

inline void interleave(Floats r, Floats g, Floats b, float* out) {
  at(out) = Floats{r[0], g[0], b[0], r[1]};
  at(out + 4) = Floats{g[1], b[1], r[2], g[2]};
  at(out + 8) = Floats{b[2], r[3], g[3], b[3]};
}

// Rounds to the nearest even half. The values lie in [-1, 1], so none overflows.
inline void store_halves(Floats values, void* out) {
  typedef uint16_t Halves __attribute__((vector_size(2 * kLanes)));
  const Floats size = abs(values);
  const Ints bits = (Ints)size;
  const Ints normal = (bits - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
  const Ints subnormal = (Ints)(size + 0.5f) - (126 << 23);  // The addition aligns and rounds.
  const Ints half = (bits < (113 << 23) ? subnormal : normal) | ((Ints)values >> 16 & 0x8000);
  const Halves halves = __builtin_convertvector(half, Halves);
  std::memcpy(out, &halves, sizeof halves);
}

#endif

}  // namespace ii::II_ISA
