#include "pixels/warp_rows.h"

#include "pixels/pixel_lanes.h"

namespace ii::II_ISA {
namespace {

inline Ints floor(Doubles values) {
  const Ints truncated = to_ints(values);
  return truncated + (to_floats(values - to_doubles(truncated)) < 0);
}

inline Doubles exact(Ints values) { return to_doubles(values); }
inline Doubles exact(Doubles values) { return values; }

// The value at `t` between the two middle taps. One tap stands for an axis on which t is always 0.
template <int kTaps, typename Vector>
inline Doubles interpolate(const Vector (&v)[kTaps], Doubles t) {
  if constexpr (kTaps == 1) {
    return exact(v[0]);
  } else if constexpr (kTaps == 2) {
    return exact(v[0]) + exact(v[1] - v[0]) * t;
  } else {
    const Doubles linear = exact(v[2] - v[0]), square = exact(2 * (v[0] - v[1]) + v[2] - v[3]);
    return exact(v[1]) + t * (linear + t * (square + t * exact(v[1] - v[0] - v[2] + v[3])));
  }
}

inline bool is_zero(Ints values) {
#if II_LANES == 16
  return !_mm512_test_epi32_mask((__m512i)values, (__m512i)values);
#elif II_LANES == 8
  return _mm256_testz_si256((__m256i)values, (__m256i)values);
#else
  return !(values[0] | values[1] | values[2] | values[3]);
#endif
}

// Four neighbours are read with one load, and then sorted by tap.
inline void gather_fours(const uint8_t* pixels, Ints start, Words (&found)[4]) {
  for (int n = 0; n < 4; ++n) {
    const auto four = [&](int part) { return pixels + size_t{4} * start[n * kLanes / 4 + part]; };
#if II_LANES == 4
    found[n] = load(four(0));
#else
    const auto two = [&](int part) {
      return _mm256_set_m128i(load<__m128i>(four(part + 1)), load<__m128i>(four(part)));
    };
#if II_LANES == 8
    found[n] = (Words)two(0);
#else
    found[n] = (Words)_mm512_inserti64x4(_mm512_castsi256_si512(two(0)), two(2), 1);
#endif
#endif
  }
  // A zip turns the bits of a value's place by one, and the tap's two must come to the top.
  for (int round = 1; round < kLanes; round *= 2) {
    Words zipped[4];
    zip(found[0], found[2], zipped);
    zip(found[1], found[3], zipped + 2);
    for (int n = 0; n < 4; ++n) found[n] = zipped[n];
  }
}

// For each lane, the pixels in kTaps columns from `left` on, in the row `y`. Beyond an edge of the
// image they are those at the edge.
template <int kTaps>
inline void fetch(Pixels in, Ints y, Ints left, Words (&found)[kTaps]) {
  const Ints start = y * static_cast<int>(in.stride / 4) + left;
  if (!is_zero((left < 0) | (left > in.width - kTaps))) {
    for (int tap = 0; tap < kTaps; ++tap) {
      found[tap] = (Words)gather(in.data, start - left + clamp(left + tap, in.width - 1));
    }
  } else if (is_zero(start - lane_numbers() - start[0])) {
    for (int tap = 0; tap < kTaps; ++tap) found[tap] = load(in.data + size_t{4} * (start[0] + tap));
  } else if constexpr (kTaps == 4) {
    gather_fours(in.data, start, found);
  } else {
    for (int tap = 0; tap < kTaps; ++tap) found[tap] = (Words)gather(in.data, start + tap);
  }
}

template <int kAcross, int kDown>
void warp_with(Pixels in, const double* m, uint32_t fill, Canvas out) {
  for (int y = 0; y < out.height; ++y) {
    for (int x = 0; x < out.width; x += kLanes) {
      const Doubles centers = to_doubles(min(lane_numbers() + x, Ints{} + (out.width - 1))) + 0.5;
      const Doubles u = m[0] * centers + m[1] * (y + 0.5) + m[2],
                    v = m[3] * centers + m[4] * (y + 0.5) + m[5];
      const Ints inside = ((Words)floor(u) < static_cast<uint32_t>(in.width)) &
                          ((Words)floor(v) < static_cast<uint32_t>(in.height));
      if (is_zero(inside)) {
        store(pixel(out, y, x), Words{} + fill);
        continue;
      }
      const Ints left = floor(u - 0.5), top = floor(v - 0.5);
      const Doubles across = u - 0.5 - to_doubles(left), down = v - 0.5 - to_doubles(top);
      Doubles rows[3][kDown];
      for (int row = 0; row < kDown; ++row) {
        Words found[kAcross];
        fetch(in, clamp(top + (row - kDown / 4), in.height - 1), left - kAcross / 4, found);
        for (int n = 0; n < 3; ++n) {
          Ints levels[kAcross];
          for (int tap = 0; tap < kAcross; ++tap) levels[tap] = channel(found[tap], n);
          rows[n][row] = interpolate(levels, across);
        }
      }
      const Words sampled =
          from_channels([&](int n) { return clamp(to_ints(interpolate(rows[n], down)), 255); });
      store(pixel(out, y, x), inside ? sampled : Words{} + fill);
    }
  }
}

// A shear or shift along one axis meets the other at the pixels' centres, and needs one tap there.
template <int kTaps>
void warp_with(Pixels in, const double* m, uint32_t fill, Canvas out) {
  if (m[3] == 0 && m[4] == 1 && m[5] == 0) return warp_with<kTaps, 1>(in, m, fill, out);
  if (m[0] == 1 && m[1] == 0 && m[2] == 0) return warp_with<1, kTaps>(in, m, fill, out);
  warp_with<kTaps, kTaps>(in, m, fill, out);
}

}  // namespace

void warp(Pixels in, const double* matrix, Filter filter, uint32_t fill, Canvas out) {
  filter == Filter::kBicubic ? warp_with<4>(in, matrix, fill, out)
                             : warp_with<2>(in, matrix, fill, out);
}

}  // namespace ii::II_ISA
