#include "pixels/store_rows.h"

#include "pixels/pixel_lanes.h"

namespace ii::II_ISA {
namespace {

typedef uint8_t Octets __attribute__((vector_size(kLanes)));

inline size_t value_bytes(DType dtype) { return kValueBytes[static_cast<int>(dtype)]; }

inline Floats load_values(const void* in, DType dtype) {
  if (dtype == DType::kFloat32) return load<Floats>(in);
  if (dtype == DType::kFloat16) return load_halves(in);
  return to_floats(__builtin_convertvector(load<Octets>(in), Ints));
}

inline void store_values(Floats values, DType dtype, void* out) {
  if (dtype == DType::kFloat32) return store(out, values);
  if (dtype == DType::kFloat16) return store_halves(values, out);
  // In a float of this size the last bit is 1, so the addition rounds halves to the even side.
  const Ints rounded = (Ints)(min(max(values, all(0)), all(255)) + 0x1p23f);
  store(out, __builtin_convertvector(rounded & 255, Octets));
}

bool normalises(const Scaling& scaling) {
  bool does = false;
  for (int n = 0; n < 3; ++n) does |= scaling.mean[n] != 0 || scaling.deviation[n] != 1;
  return does;
}

// Scales levels step by step, as PyTorch does.
struct LongWay {
  const Scaling scaling;
  const float reciprocal = 1 / scaling.divisor;
  const float reciprocals[3] = {1 / scaling.deviation[0], 1 / scaling.deviation[1],
                                1 / scaling.deviation[2]};
  const bool is_normalised = normalises(scaling);

  Floats operator()(Floats levels, int n) const {
    Floats unit = levels * scaling.multiplier;
    if (scaling.divisor != 1) unit = divide(unit, scaling.divisor, reciprocal);
    if (!is_normalised) return unit;
    return divide(unit - scaling.mean[n], scaling.deviation[n], reciprocals[n]);
  }
};

#if II_LANES > 4

// Multiplies by reciprocals of twice a float's precision, which nearly always rounds alike.
struct ShortWay {
  struct Factor {
    Factor(double exact) : high(static_cast<float>(exact)), low(static_cast<float>(exact - high)) {}
    Floats times(Floats values) const { return fused(values, all(high), values * low); }
    float high, low;
  };

  const Scaling scaling;
  const Factor unit = 1.0 * scaling.multiplier / scaling.divisor;
  const Factor spreads[3] = {1.0 / scaling.deviation[0], 1.0 / scaling.deviation[1],
                             1.0 / scaling.deviation[2]};

  Floats operator()(Floats levels, int n) const {
    return spreads[n].times(unit.times(levels) - scaling.mean[n]);
  }
};

// There are few enough levels to try them all. A thread remembers its last answer.
bool short_way_is_exact(const Scaling& scaling) {
  thread_local Scaling tried{0, 0, {}, {}};
  thread_local bool is_exact = false;
  if (!std::memcmp(&tried, &scaling, sizeof tried)) return is_exact;
  tried = scaling;
  Floats levels;
  for (int n = 0; n < kLanes; ++n) levels[n] = static_cast<float>(n);
  for (; levels[0] < 256; levels += kLanes) {
    for (int n = 0; n < 3; ++n) {
      const Floats found = ShortWay{scaling}(levels, n), expected = LongWay{scaling}(levels, n);
      if (std::memcmp(&found, &expected, sizeof found)) return is_exact = false;
    }
  }
  return is_exact = true;
}

#endif

template <DType kType, typename Way>
void store_as(Pixels in, const Way scale, Output out, int top, float* line) {
  const auto scaled = [&](Words pixels, int n) {
    const Floats levels = to_floats(channel(pixels, n));
    return kType == DType::kUint8 ? levels : scale(levels, n);
  };
  const size_t size = value_bytes(kType), row_bytes = size * in.width;
  auto* const bytes = reinterpret_cast<uint8_t*>(line);
  auto* const image = static_cast<uint8_t*>(out.data);
  const bool is_aligned = (reinterpret_cast<uintptr_t>(image) | row_bytes) % 64 == 0;
  for (int y = 0; y < in.height; ++y) {
    if (kType == DType::kFloat32 && out.channels_first && is_aligned) {
      for (int n = 0; n < out.channels; ++n) {
        uint8_t* const to = image + (static_cast<size_t>(n) * out.height + top + y) * row_bytes;
        for (int x = 0; x < in.width; x += kLanes)
          stream(scaled(load(pixel(in, y, x)), n), to + size * x);
      }
      continue;
    }
    if (out.channels_first || out.channels == 1) {
      for (int n = 0; n < out.channels; ++n) {
        for (int x = 0; x < in.width; x += kLanes)
          store_values(scaled(load(pixel(in, y, x)), n), kType, bytes + size * x);
        stream_out(bytes, row_bytes,
                   image + (static_cast<size_t>(n) * out.height + top + y) * row_bytes);
      }
      continue;
    }
    for (int x = 0; x < in.width; x += kLanes) {
      const Words pixels = load(pixel(in, y, x));
      Floats values[3];
      interleave(scaled(pixels, 0), scaled(pixels, 1), scaled(pixels, 2),
                 reinterpret_cast<float*>(values));
      for (int n = 0; n < 3; ++n)
        store_values(values[n], kType, bytes + size * (size_t{3} * x + n * kLanes));
    }
    stream_out(bytes, 3 * row_bytes, image + 3 * row_bytes * (top + y));
  }
  if (top + in.height == out.height) end_streaming();
}

}  // namespace

void store_rows(Pixels in, const Scaling& scaling, Output out, int top, float* line) {
  if (out.dtype == DType::kUint8) return store_as<DType::kUint8>(in, LongWay{}, out, top, line);
  const auto store_by = [&](auto way) {
    out.dtype == DType::kFloat32 ? store_as<DType::kFloat32>(in, way, out, top, line)
                                 : store_as<DType::kFloat16>(in, way, out, top, line);
  };
#if II_LANES > 4
  if (normalises(scaling) && short_way_is_exact(scaling)) return store_by(ShortWay{scaling});
#endif
  store_by(LongWay{scaling});
}

void store_floats(const float* values, size_t count, DType dtype, void* out) {
  const size_t size = value_bytes(dtype);
  auto* to = static_cast<uint8_t*>(out);
  for (; count >= kLanes; count -= kLanes, values += kLanes, to += size * kLanes) {
    store_values(load<Floats>(values), dtype, to);
  }
  Floats rest{}, converted;
  std::memcpy(&rest, values, sizeof(float) * count);
  store_values(rest, dtype, &converted);
  std::memcpy(to, &converted, size * count);
}

void mix_values(void* first, void* second, size_t count, DType dtype, double share) {
  const auto own = static_cast<float>(share), other = static_cast<float>(1 - share);
  const auto mix = [=](void* a, void* b) {
    const Floats x = load_values(a, dtype), y = load_values(b, dtype);
    store_values(x * own + y * other, dtype, a);
    store_values(y * own + x * other, dtype, b);
  };
  const size_t size = value_bytes(dtype), whole = size * (count - count % kLanes),
               rest = size * count - whole;
  auto *const a = static_cast<uint8_t*>(first), *const b = static_cast<uint8_t*>(second);
  for (size_t done = 0; done < whole; done += size * kLanes) mix(a + done, b + done);
  Floats ends[2] = {};
  std::memcpy(&ends[0], a + whole, rest);
  std::memcpy(&ends[1], b + whole, rest);
  mix(&ends[0], &ends[1]);
  std::memcpy(a + whole, &ends[0], rest);
  std::memcpy(b + whole, &ends[1], rest);
}

}  // namespace ii::II_ISA
