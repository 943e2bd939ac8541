// The few vector operations that differ by instruction set. The rest is written with
// the compilers' generic vectors, which become AVX-512, AVX2, SSE2 or NEON.
//
//   pick        the pixels at `index`, all within kVectors vectors of `pixels`; permuting a loaded
//               stretch is far cheaper than the gather instruction
//   interleave  writes r0 g0 b0 r1 and so on
//   narrow      halves the width of values that fit
//   stream      stores a vector at an aligned address, past the cache if the processor can
#pragma once

#include <cstring>

#include "base/image.h"

#ifdef II_ISA
#include <immintrin.h>
#else
#define II_ISA portable
#define II_LANES 4
#endif

namespace ii::II_ISA {

constexpr int kLanes = II_LANES;

typedef float Floats __attribute__((vector_size(4 * kLanes), may_alias));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes), may_alias));
typedef int16_t Shorts __attribute__((vector_size(2 * kLanes), may_alias));

// These take aligned addresses.
inline Floats& at(float* address) { return *reinterpret_cast<Floats*>(address); }
inline Floats at(const float* address) { return *reinterpret_cast<const Floats*>(address); }
inline Ints at(const int32_t* address) { return *reinterpret_cast<const Ints*>(address); }
inline Shorts& at(int16_t* address) { return *reinterpret_cast<Shorts*>(address); }

inline Floats all(float value) { return value - Floats{}; }
inline Floats abs(Floats value) { return (Floats)((Ints)value & 0x7FFFFFFF); }

inline Ints gather(const uint8_t* pixels, Ints index) {
  Ints found{};
  for (int lane = 0; lane < kLanes; ++lane) {
    int32_t pixel;
    std::memcpy(&pixel, pixels + 4 * static_cast<ptrdiff_t>(index[lane]), 4);
    found[lane] = pixel;
  }
  return found;
}

#if II_LANES == 16

inline Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
inline Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
inline Ints widen(Shorts values) { return (Ints)_mm512_cvtepi16_epi32((__m256i)values); }
inline Shorts narrow(Ints values) { return __builtin_convertvector(values, Shorts); }

template <int kVectors>
inline Ints pick(const uint8_t* pixels, Ints index) {
  const __m512i low = _mm512_loadu_si512(pixels);
  if constexpr (kVectors == 1) return (Ints)_mm512_permutexvar_epi32((__m512i)index, low);
  return (Ints)_mm512_permutex2var_epi32(low, (__m512i)index, _mm512_loadu_si512(pixels + 64));
}

inline void interleave(Floats r, Floats g, Floats b, float* out) {
  const Ints lane{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const __mmask16 blue_lanes[] = {0x4924, 0x2492, 0x9249};
  for (int n = 0; n < 3; ++n) {
    const Ints pixel = (lane + 16 * n) / 3, channel = (lane + 16 * n) % 3;
    const __m512 red_green = _mm512_permutex2var_ps(r, (__m512i)(pixel + 16 * channel), g);
    at(out + 16 * n) = _mm512_mask_permutexvar_ps(red_green, blue_lanes[n], (__m512i)pixel, b);
  }
}

inline void store_halves(Floats values, void* out) {
  _mm256_storeu_si256(static_cast<__m256i_u*>(out),
                      _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

inline void stream(Floats values, void* to) { _mm512_stream_ps(static_cast<float*>(to), values); }
inline void end_streaming() { _mm_sfence(); }

#elif II_LANES == 8

inline Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
inline Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline Ints widen(Shorts values) { return (Ints)_mm256_cvtepi16_epi32((__m128i)values); }
inline Shorts narrow(Ints values) {
  return (Shorts)_mm_packs_epi32(_mm256_castsi256_si128((__m256i)values),
                                 _mm256_extracti128_si256((__m256i)values, 1));
}

template <int kVectors>
inline Ints pick(const uint8_t* pixels, Ints index) {
  const auto from = [=](int vector) {
    const __m256i stretch = _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(pixels) + vector);
    return (Ints)_mm256_permutevar8x32_epi32(stretch, (__m256i)index);
  };
  if constexpr (kVectors == 1) return from(0);
  return index > 7 ? from(1) : from(0);
}

inline void interleave(Floats red, Floats green, Floats blue, float* out) {
  const __m256 r = _mm256_permutevar8x32_ps(red, _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5));
  const __m256 g = _mm256_permutevar8x32_ps(green, _mm256_setr_epi32(5, 0, 3, 6, 1, 4, 7, 2));
  const __m256 b = _mm256_permutevar8x32_ps(blue, _mm256_setr_epi32(2, 5, 0, 3, 6, 1, 4, 7));
  at(out) = _mm256_blend_ps(_mm256_blend_ps(r, g, 0x92), b, 0x24);
  at(out + 8) = _mm256_blend_ps(_mm256_blend_ps(r, g, 0x24), b, 0x49);
  at(out + 16) = _mm256_blend_ps(_mm256_blend_ps(r, g, 0x49), b, 0x92);
}

inline void store_halves(Floats values, void* out) {
  _mm_storeu_si128(static_cast<__m128i_u*>(out),
                   _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

inline void stream(Floats values, void* to) { _mm256_stream_ps(static_cast<float*>(to), values); }
inline void end_streaming() { _mm_sfence(); }

#else

inline Ints widen(Shorts values) { return __builtin_convertvector(values, Ints); }
inline Shorts narrow(Ints values) { return __builtin_convertvector(values, Shorts); }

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

template <int kVectors>
inline Ints pick(const uint8_t* pixels, Ints index) {
  return gather(pixels, index);
}

inline void stream(Floats values, void* to) { std::memcpy(to, &values, sizeof values); }
inline void end_streaming() {}

inline void interleave(Floats r, Floats g, Floats b, float* out) {
  at(out) = Floats{r[0], g[0], b[0], r[1]};
  at(out + 4) = Floats{g[1], b[1], r[2], g[2]};
  at(out + 8) = Floats{b[2], r[3], g[3], b[3]};
}

// Rounds to the nearest even half. The caller sees to it that none overflows.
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

// A batch is read long after it is written, and ordinary stores would first read what they
// overwrite. So whole cache lines go past the cache.
inline void stream_out(const void* line, size_t size, void* out) {
  const auto* from = static_cast<const uint8_t*>(line);
  auto* to = static_cast<uint8_t*>(out);
  size_t done = -reinterpret_cast<uintptr_t>(to) % 64;
  if (done > size) done = size;
  std::memcpy(to, from, done);
  for (const size_t end = size - (size - done) % 64; done < end; done += sizeof(Floats)) {
    Floats values;
    std::memcpy(&values, from + done, sizeof values);
    stream(values, to + done);
  }
  std::memcpy(to + done, from + done, size - done);
}

}  // namespace ii::II_ISA
