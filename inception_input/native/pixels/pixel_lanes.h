// Vectors of whole pixels, and the further operations on them that differ by instruction set.
//
//   multiply_pairs  in each lane, the sum of the products of the two signed 16-bit halves
//   zip             the lanes of two vectors in turn: their first halves, and then their second
//   divide          a correctly rounded quotient, given the divisor's reciprocal too
#pragma once

#include "pixels/lanes.h"

#if defined(__SSE2__) && II_LANES == 4
#include <emmintrin.h>
#endif

namespace ii::II_ISA {

typedef uint32_t Words __attribute__((vector_size(4 * kLanes), may_alias));

// A double for each lane. As one vector that is wider than a register, it would go through memory.
struct Doubles {
  typedef double Half __attribute__((vector_size(4 * kLanes)));
  Half low, high;

  Doubles() = default;
  Doubles(Half first, Half second) : low(first), high(second) {}
  Doubles(double value) : low(value - Half{}), high(low) {}
  friend Doubles operator+(Doubles a, Doubles b) { return {a.low + b.low, a.high + b.high}; }
  friend Doubles operator-(Doubles a, Doubles b) { return {a.low - b.low, a.high - b.high}; }
  friend Doubles operator*(Doubles a, Doubles b) { return {a.low * b.low, a.high * b.high}; }
  friend Doubles operator/(Doubles a, Doubles b) { return {a.low / b.low, a.high / b.high}; }
};

template <typename Vector = Words>
inline Vector load(const void* address) {
  Vector vector;
  std::memcpy(&vector, address, sizeof vector);
  return vector;
}

template <typename Vector>
inline void store(void* address, Vector vector) {
  std::memcpy(address, &vector, sizeof vector);
}

template <typename Image>
inline auto pixel(const Image& image, int y, int x = 0) {
  return image.data + y * image.stride + size_t{4} * x;
}

inline Ints to_ints(Floats values) { return __builtin_convertvector(values, Ints); }
inline Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }

#if II_LANES == 16

inline Doubles to_doubles(Ints values) {
  return {_mm512_cvtepi32_pd(_mm512_castsi512_si256((__m512i)values)),
          _mm512_cvtepi32_pd(_mm512_extracti64x4_epi64((__m512i)values, 1))};
}
inline Doubles to_doubles(Floats values) {
  return {_mm512_cvtps_pd(_mm512_castps512_ps256(values)),
          _mm512_cvtps_pd(_mm512_extractf32x8_ps(values, 1))};
}
inline Ints to_ints(Doubles values) {
  return (Ints)_mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvttpd_epi32(values.low)),
                                  _mm512_cvttpd_epi32(values.high), 1);
}
inline Floats to_floats(Doubles values) {
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(values.low)),
                            _mm512_cvtpd_ps(values.high), 1);
}

#elif II_LANES == 8

inline Doubles to_doubles(Ints values) {
  return {_mm256_cvtepi32_pd(_mm256_castsi256_si128((__m256i)values)),
          _mm256_cvtepi32_pd(_mm256_extracti128_si256((__m256i)values, 1))};
}
inline Doubles to_doubles(Floats values) {
  return {_mm256_cvtps_pd(_mm256_castps256_ps128(values)),
          _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1))};
}
inline Ints to_ints(Doubles values) {
  return (Ints)_mm256_set_m128i(_mm256_cvttpd_epi32(values.high), _mm256_cvttpd_epi32(values.low));
}
inline Floats to_floats(Doubles values) {
  return _mm256_set_m128(_mm256_cvtpd_ps(values.high), _mm256_cvtpd_ps(values.low));
}

#else

// GCC 12 drops the rounding from a double to a float and back if it is written lane by lane.
typedef double Whole __attribute__((vector_size(8 * kLanes)));

template <typename Vector>
inline Doubles to_doubles(Vector values) {
  return __builtin_bit_cast(Doubles, __builtin_convertvector(values, Whole));
}
inline Ints to_ints(Doubles values) {
  return __builtin_convertvector(__builtin_bit_cast(Whole, values), Ints);
}
inline Floats to_floats(Doubles values) {
  return __builtin_convertvector(__builtin_bit_cast(Whole, values), Floats);
}

#endif

inline int clamp(int value, int highest) {
  return value < 0 ? 0 : value > highest ? highest : value;
}
inline Ints min(Ints a, Ints b) { return a < b ? a : b; }
inline Ints max(Ints a, Ints b) { return a > b ? a : b; }
inline Ints clamp(Ints values, int highest) { return min(max(values, Ints{}), Ints{} + highest); }

inline Ints channel(Words pixels, int n) { return (Ints)(pixels >> 8 * n & 255); }

// Pixels whose channel n is `level(n)`, which must lie within 0 to 255.
template <typename Level>
inline Words from_channels(Level level) {
  return (Words)(level(0) | level(1) << 8 | level(2) << 16);
}

// Pillow's blend: `factor` of the way from `base` to `levels`, truncated.
inline Ints blend(Ints base, Ints levels, float factor) {
  return clamp(to_ints(to_floats(base) + factor * to_floats(levels - base)), 255);
}

// Sets every pixel of `out` to `change(the pixel of in)`.
template <typename Change>
inline void map_pixels(Pixels in, Canvas out, Change change) {
  for (int y = 0; y < in.height; ++y) {
    for (int x = 0; x < in.width; x += kLanes)
      store(pixel(out, y, x), change(load(pixel(in, y, x))));
  }
}

inline Ints lane_numbers() {
  Ints numbers{};
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

#if II_LANES == 16

inline Words multiply_pairs(Words a, Words b) {
  return (Words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}
inline Words reverse(Words a) {
  return (Words)_mm512_permutexvar_epi32((__m512i)(15 - lane_numbers()), (__m512i)a);
}
inline Floats fused(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Floats load_halves(const void* in) { return _mm512_cvtph_ps(load<__m256i>(in)); }

inline void zip(Words a, Words b, Words* out) {
  const Ints first{0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
  out[0] = (Words)_mm512_permutex2var_epi32((__m512i)a, (__m512i)first, (__m512i)b);
  out[1] = (Words)_mm512_permutex2var_epi32((__m512i)a, (__m512i)(first + 8), (__m512i)b);
}

#elif II_LANES == 8

inline Words multiply_pairs(Words a, Words b) {
  return (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}
inline Words reverse(Words a) {
  return (Words)_mm256_permutevar8x32_epi32((__m256i)a, (__m256i)(7 - lane_numbers()));
}
inline Floats fused(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats load_halves(const void* in) { return _mm256_cvtph_ps(load<__m128i>(in)); }

inline void zip(Words a, Words b, Words* out) {
  const __m256i low = _mm256_unpacklo_epi32((__m256i)a, (__m256i)b);
  const __m256i high = _mm256_unpackhi_epi32((__m256i)a, (__m256i)b);
  out[0] = (Words)_mm256_permute2x128_si256(low, high, 0x20);
  out[1] = (Words)_mm256_permute2x128_si256(low, high, 0x31);
}

#else

inline Words multiply_pairs(Words a, Words b) {
#ifdef __SSE2__
  return (Words)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
  return (Words)(((Ints)(a << 16) >> 16) * ((Ints)(b << 16) >> 16) +
                 ((Ints)a >> 16) * ((Ints)b >> 16));
#endif
}
inline Words reverse(Words a) { return Words{a[3], a[2], a[1], a[0]}; }

inline Floats load_halves(const void* in) {
  typedef uint16_t Halves __attribute__((vector_size(2 * kLanes)));
  const Words bits = __builtin_convertvector(load<Halves>(in), Words);
  const Floats size = (Floats)((bits & 0x7FFF) << 13) * 0x1p112f;  // This mends the exponent.
  return (Floats)((Words)size | (bits & 0x8000) << 16);
}

inline void zip(Words a, Words b, Words* out) {
  out[0] = Words{a[0], b[0], a[1], b[1]};
  out[1] = Words{a[2], b[2], a[3], b[3]};
}

#endif

inline Floats divide(Floats a, float divisor, [[maybe_unused]] float reciprocal) {
#if II_LANES == 4
  return a / divisor;
#else
  const Floats estimate = a * reciprocal;  // One correction makes it exact, as Markstein showed.
  return fused(fused(estimate, all(-divisor), a), all(reciprocal), estimate);
#endif
}

}  // namespace ii::II_ISA
