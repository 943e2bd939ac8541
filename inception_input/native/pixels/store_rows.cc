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

template <DType kType>
void store_as(Pixels in, const Scaling scaling, Output out, int top, float* line) {
  const float reciprocal = 1 / scaling.divisor;
  const float reciprocals[] = {1 / scaling.deviation[0], 1 / scaling.deviation[1],
                               1 / scaling.deviation[2]};
  bool is_normalised = false;
  for (int n = 0; n < 3; ++n) is_normalised |= scaling.mean[n] != 0 || scaling.deviation[n] != 1;
  const auto scaled = [&](Words pixels, int n) {
    const Floats levels = to_floats(channel(pixels, n));
    if constexpr (kType == DType::kUint8) return levels;
    Floats unit = levels * scaling.multiplier;
    if (scaling.divisor != 1) unit = divide(unit, scaling.divisor, reciprocal);
    if (!is_normalised) return unit;
    return divide(unit - scaling.mean[n], scaling.deviation[n], reciprocals[n]);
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
  if (out.dtype == DType::kFloat32) return store_as<DType::kFloat32>(in, scaling, out, top, line);
  if (out.dtype == DType::kFloat16) return store_as<DType::kFloat16>(in, scaling, out, top, line);
  store_as<DType::kUint8>(in, scaling, out, top, line);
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
