#include "pixels/output.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <vector>

#include "base/cpu.h"
#include "base/scratch.h"
#include "pixels/buffer.h"
#include "pixels/resize_rows.h"
#include "pixels/store_rows.h"

namespace ii {
namespace {

size_t value_bytes(Output image) { return kValueBytes[static_cast<int>(image.dtype)]; }

// A row of a box is one stretch of memory, or one in each channel's plane.
int planes(Output image) { return image.channels_first ? image.channels : 1; }
int values_in_pixel(Output image) { return image.channels / planes(image); }

uint8_t* address(Output image, int plane, int y, int x) {
  const size_t pixel = (static_cast<size_t>(plane) * image.height + y) * image.width + x;
  return static_cast<uint8_t*>(image.data) + pixel * values_in_pixel(image) * value_bytes(image);
}

// Looking a normal number up is ten times as fast as computing one. These are evenly spaced
// quantiles, each found by Newton's method from the one before.
const std::vector<float>& normal_quantiles() {
  static const std::vector<float> table = [] {
    constexpr int kHalf = 1 << 15;
    std::vector<float> quantiles;
    double z = 0;
    for (int n = 0; n < kHalf; ++n) {
      for (double miss = 1; std::abs(miss) > 1e-6; z += miss) {
        const double density =
            std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
        miss = ((n + 0.5) / kHalf - std::erf(z / std::numbers::sqrt2)) / 2 / density;
      }
      quantiles.insert(quantiles.end(), {static_cast<float>(z), static_cast<float>(-z)});
    }
    return quantiles;
  }();
  return table;
}

// SplitMix64, which makes 64 random bits of a counter.
uint64_t scramble(uint64_t counter) {
  uint64_t bits = counter * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

}  // namespace

size_t bytes_of(Output image) {
  return value_bytes(image) * image.channels * image.height * image.width;
}

void RowWriter::write(Pixels rows) {
  thread_local Scratch<float> floats;
  thread_local ImageBuffer mirrored;
  float* const line = floats.reserve(3 * (static_cast<size_t>(rows.width) + 16));
  for (int top = 0; top < rows.height; top += kBand) {
    Pixels band = part_of(rows, {top, 0, std::min(kBand, rows.height - top), rows.width});
    if (is_mirrored_) {
      const Canvas canvas = mirrored.reserve({band.height, band.width});
      II_BEST(mirror)(band, canvas);
      band = finished(canvas);
    }
    II_BEST(store_rows)(band, scaling_, out_, done_, line);
    done_ += band.height;
  }
}

void move_channels_first(Output in, Output out) {
  const auto copy = [&]<typename Value>(Value) {
    const size_t pixels = static_cast<size_t>(in.height) * in.width;
    const auto* from = static_cast<const Value*>(in.data);
    auto* to = static_cast<Value*>(out.data);
    for (size_t n = 0; n < 3; ++n) {
      for (size_t pixel = 0; pixel < pixels; ++pixel) *to++ = from[3 * pixel + n];
    }
  };
  if (in.dtype == DType::kFloat32) return copy(float{});
  in.dtype == DType::kFloat16 ? copy(uint16_t{}) : copy(uint8_t{});
}

void erase(Output image, Window box, const Noise& noise) {
  if (!box.width) return;
  const float* const quantiles = normal_quantiles().data();
  const size_t each = values_in_pixel(image), length = each * box.width;
  std::vector<float> row(length * planes(image));
  std::vector<uint64_t> bits(box.width);
  uint64_t counter = noise.seed << 32;
  for (int y = box.y; y < box.y + box.height; ++y) {
    for (uint64_t& drawn : bits) {
      drawn = scramble(counter + 1);
      counter += !noise.is_one_color;
    }
    for (int n = 0; n < image.channels; ++n) {
      const double mean = noise.means[n], deviation = noise.deviations[n];
      float* const to = &row[image.channels_first ? n * length : n];
      for (size_t x = 0; x < bits.size(); ++x) {
        to[x * each] = static_cast<float>(mean + deviation * quantiles[bits[x] >> 16 * n & 0xFFFF]);
      }
    }
    for (int plane = 0; plane < planes(image); ++plane) {
      II_BEST(store_floats)(row.data() + plane * length, length, image.dtype,
                            address(image, plane, y, box.x));
    }
  }
}

void mix_images(Output first, Output second, double share) {
  II_BEST(mix_values)(first.data, second.data, bytes_of(first) / value_bytes(first), first.dtype,
                      share);
}

void swap_boxes(Output first, Output second, Window box) {
  for (int plane = 0; plane < planes(first); ++plane) {
    for (int y = box.y; y < box.y + box.height; ++y) {
      std::swap_ranges(address(first, plane, y, box.x), address(first, plane, y, box.x + box.width),
                       address(second, plane, y, box.x));
    }
  }
}

}  // namespace ii
