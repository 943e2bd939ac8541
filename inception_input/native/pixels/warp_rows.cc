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

template <int kAcross, int kDown>
void warp_with(Pixels in, const double* m, uint32_t fill, Canvas out) {
  const int stride = static_cast<int>(in.stride / 4);
  for (int y = 0; y < out.height; ++y) {
    for (int x = 0; x < out.width; x += kLanes) {
      const Doubles centers = to_doubles(min(lane_numbers() + x, Ints{} + (out.width - 1))) + 0.5;
      const Doubles u = m[0] * centers + m[1] * (y + 0.5) + m[2],
                    v = m[3] * centers + m[4] * (y + 0.5) + m[5];
      const Ints inside = ((Words)floor(u) < static_cast<uint32_t>(in.width)) &
                          ((Words)floor(v) < static_cast<uint32_t>(in.height));
      const Ints left = floor(u - 0.5), top = floor(v - 0.5);
      const Doubles across = u - 0.5 - to_doubles(left), down = v - 0.5 - to_doubles(top);
      Doubles rows[3][kDown];
      for (int row = 0; row < kDown; ++row) {
        const Ints start = clamp(top + (row - kDown / 4), in.height - 1) * stride;
        Ints levels[3][kAcross];
        for (int tap = 0; tap < kAcross; ++tap) {
          const Ints found =
              gather(in.data, start + clamp(left + (tap - kAcross / 4), in.width - 1));
          for (int n = 0; n < 3; ++n) levels[n][tap] = channel((Words)found, n);
        }
        for (int n = 0; n < 3; ++n) rows[n][row] = interpolate(levels[n], across);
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
