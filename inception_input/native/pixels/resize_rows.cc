#include "pixels/resize_rows.h"

#include "pixels/pixel_lanes.h"

#if II_LANES == 16
#include "pixels/resize_bytes.h"
#else
#include "pixels/resize_pairs.h"
#endif

namespace ii::II_ISA {
namespace {

using Half = Doubles::Half;

constexpr double kPi = 3.14159265358979323846;

inline double sinc(double x) { return x == 0 ? 1 : __builtin_sin(x * kPi) / (x * kPi); }

inline double hamming(double x) {
  if (x == 0) return 1;
  return x < 1 ? sinc(x) * (0.54f + 0.46f * __builtin_cos(x * kPi)) : 0;
}

inline double lanczos(double x) { return -3 <= x && x < 3 ? sinc(x) * sinc(x / 3) : 0; }

// The arithmetic is in Pillow's order throughout, since a last bit can decide a rounding.
inline Half kernel(Half x, Filter filter) {
  const Half zero{}, size = x < 0 ? -x : x;
  if (filter == Filter::kBilinear) return size < 1 ? 1 - size : zero;
  if (filter == Filter::kBicubic) {
    return size < 1   ? (1.5 * size - 2.5) * size * size + 1
           : size < 2 ? (((size - 5) * size + 8) * size - 4) * -0.5
                      : zero;
  }
  if (filter == Filter::kBox) return (x > -0.5) & (x <= 0.5) ? zero + 1 : zero;
  for (int lane = 0; lane < kLanes / 2; ++lane)
    x[lane] = filter == Filter::kLanczos ? lanczos(x[lane]) : hamming(size[lane]);
  return x;
}

inline Half to_fixed_point(Half weight, Half total) {
  weight = total == 0 ? weight : weight / total;
  return weight * (1 << 22) + (weight < 0 ? Half{} - 0.5 : Half{} + 0.5);
}

}  // namespace

void weigh_taps(const ResizeFilter& filter, ResizeTaps taps, double* room) {
  auto* const raw = reinterpret_cast<Doubles*>(room);
  for (size_t at = 0; at < taps.padded; at += kLanes) {
    const Ints outputs = min(lane_numbers() + static_cast<int>(at), Ints{} + (filter.outputs - 1));
    const Doubles centers = (to_doubles(outputs + filter.first_output) + 0.5) * filter.scale;
    const Ints first = load<Ints>(taps.first + at) + filter.first_input;
    Doubles total = 0;
    for (int tap = 0; tap < taps.most; ++tap) {
      const Doubles x = (to_doubles(first + tap) - centers + 0.5) * filter.narrowing;
      const Doubles is_used = to_doubles(-(tap < load<Ints>(taps.count + at)));
      raw[tap] = is_used * Doubles{kernel(x.low, filter.kind), kernel(x.high, filter.kind)};
      total = total + raw[tap];
    }
    store_weights(taps, at, [&](int tap) {
      return to_ints(Doubles{to_fixed_point(raw[tap].low, total.low),
                             to_fixed_point(raw[tap].high, total.high)});
    });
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
