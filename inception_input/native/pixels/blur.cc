#include "pixels/blur.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/cpu.h"
#include "pixels/buffer.h"
#include "pixels/filter_rows.h"
#include "pixels/remap.h"

namespace ii {
namespace {

std::vector<float> gaussian_weights(double deviation, int taps) {
  // Taps beyond five deviations cannot move a level by a thousandth, so they are left out.
  const int reach = static_cast<int>(std::min<double>(taps / 2, 5 * deviation));
  std::vector<float> weights;
  float total = 0;
  for (int x = -reach; x <= reach; ++x) {
    total += weights.emplace_back(static_cast<float>(std::exp(-0.5 * std::pow(x / deviation, 2))));
  }
  for (float& weight : weights) weight /= total;
  return weights;
}

// A row with `reach` more pixels at each end.
void extend_row(const uint8_t* row, int width, const Places& places, int reach, uint8_t* out) {
  std::memcpy(out + size_t{4} * reach, row, size_t{4} * width);
  for (int n = 0; n < reach; ++n) {
    for (const size_t x : {n, reach + width + n})
      std::memcpy(out + 4 * x, row + size_t{4} * places[x], 4);
  }
}

Places extended_places(int size, int reach, Padding padding) {
  return padded_places(size, reach, reach, padding, 0, size + 2 * reach);
}

// Pillow's arithmetic, in float32: the box that, taken three times, has this deviation.
BoxWeights box_weights(float deviation) {
  const float variance = deviation * deviation / 3;
  const float length = static_cast<float>(std::sqrt(12.0 * variance + 1));
  const float whole = static_cast<float>(std::floor((length - 1.0) / 2));
  const float part = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                     (6 * (variance - (whole + 1) * (whole + 1)));
  const float radius = whole + part;
  const int inner_taps = 2 * static_cast<int>(radius) + 1;
  const auto inner = static_cast<uint32_t>((1 << 24) / (radius * 2 + 1));
  return {inner_taps + 2, inner, ((1 << 24) - inner_taps * inner) / 2};
}

}  // namespace

void gaussian_blur(Pixels in, double deviation, int taps_across, int taps_down, Canvas out) {
  thread_local Scratch<float> floats;
  thread_local ImageBuffer line;
  const std::vector<float> across = gaussian_weights(deviation, taps_across),
                           down = gaussian_weights(deviation, taps_down);
  const int taps = static_cast<int>(down.size()), reach = static_cast<int>(across.size()) / 2;
  const Places columns = extended_places(in.width, reach, Padding::kReflect);
  const Places rows = extended_places(in.height, taps / 2, Padding::kReflect);
  const int extended = in.width + 2 * reach;
  const size_t plane = (extended / 16 + 2) * size_t{16}, row = 3 * plane;
  // One row of input, and then a ring of the latest rows that have been blurred across.
  float* const input = floats.reserve(row * (1 + taps));
  std::fill_n(input, row, 0.0f);
  uint8_t* const bytes = line.reserve({1, extended}).data;
  std::vector<const float*> sources(taps);
  for (int y = 0, ready = 0; y < in.height; ++y) {
    for (; ready < in.height && ready <= y + taps / 2; ++ready) {
      extend_row(in.data + ready * in.stride, in.width, columns, reach, bytes);
      II_BEST(row_to_floats)(bytes, extended, plane, input);
      II_BEST(convolve_across)(input, across.data(), 2 * reach + 1, in.width, plane,
                               input + row * (1 + ready % taps));
    }
    for (int tap = 0; tap < taps; ++tap) sources[tap] = input + row * (1 + rows[y + tap] % taps);
    II_BEST(convolve_down)(sources.data(), down.data(), taps, in.width, plane,
                           out.data + y * out.stride);
  }
}

void box_blur(Pixels in, float deviation, Canvas out) {
  thread_local ImageBuffer line, between;
  const BoxWeights weights = box_weights(deviation);
  const int reach = weights.taps / 2;
  const Places columns = extended_places(in.width, reach, Padding::kEdge);
  const Places rows = extended_places(in.height, reach, Padding::kEdge);
  uint8_t* const bytes = line.reserve({1, in.width + 2 * reach}).data;
  Canvas from = between.reserve({in.height, in.width}), to = out;
  std::vector<const uint8_t*> taps(weights.taps);
  for (int tap = 0; tap < weights.taps; ++tap) taps[tap] = bytes + 4 * tap;
  for (int y = 0; y < in.height; ++y) {
    uint8_t* const row = from.data + y * from.stride;
    for (int pass = 0; pass < 3; ++pass) {
      extend_row(pass ? row : in.data + y * in.stride, in.width, columns, reach, bytes);
      II_BEST(box_row)(taps.data(), weights, in.width, row);
    }
  }
  for (int pass = 0; pass < 3; ++pass, std::swap(from, to)) {
    for (int y = 0; y < in.height; ++y) {
      for (int tap = 0; tap < weights.taps; ++tap)
        taps[tap] = from.data + rows[y + tap] * from.stride;
      II_BEST(box_row)(taps.data(), weights, in.width, to.data + y * to.stride);
    }
  }
}

}  // namespace ii
