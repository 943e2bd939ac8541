#include "pixels/inception_taps.h"

#include <algorithm>
#include <cmath>

namespace ii {
namespace {

// Positions are float32, as in TensorFlow: in double, some would fall on the next pixel.
struct Axis {
  int input_size;
  float scale;
  bool half_pixel_centers;

  float center(int i) const { return half_pixel_centers ? (i + 0.5f) * scale : i * scale; }
  float position(int i) const { return half_pixel_centers ? center(i) - 0.5f : center(i); }
};

int floor_of(float value) { return static_cast<int>(std::floor(value)); }

float cubic(float distance, float a) {
  const float d = distance;
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
}

int count_taps(Resize method, const Axis& axis, int output_size) {
  if (method != Resize::kArea)
    return method == Resize::kNearest ? 1 : method == Resize::kBilinear ? 2 : 4;
  int most = 1;
  for (int i = 0; i < output_size; ++i) {
    const int stop = static_cast<int>(std::ceil((i + 1) * axis.scale));
    most = std::max(most, stop - floor_of(i * axis.scale));
  }
  return most;
}

// Writes the weights of output i, `stride` apart, and returns the input that the first applies to.
// The others apply to the inputs that follow it.
int weigh(Resize method, const Axis& axis, int i, int count, float* weights, size_t stride) {
  const int whole = floor_of(axis.position(i));
  const float fraction = axis.position(i) - whole;
  switch (method) {
    case Resize::kNearest: weights[0] = 1; return floor_of(axis.center(i));
    case Resize::kBilinear:
      weights[0] = 1 - fraction;
      weights[stride] = fraction;
      return whole;
    case Resize::kBicubic: {
      const float t = std::rint(fraction * 1024) / 1024;  // TensorFlow looks weights up in a table.
      const float distances[] = {1 + t, t, 1 - t, 2 - t};
      float sum = 0;
      for (int n = 0; n < 4; ++n) {
        // The old grid repeats the edge pixel. The new one drops taps outside the image.
        const int input = whole - 1 + n;
        const bool dropped = axis.half_pixel_centers && (input < 0 || input >= axis.input_size);
        const float a = axis.half_pixel_centers ? -0.5f : -0.75f;
        sum += weights[n * stride] = dropped ? 0 : cubic(distances[n], a);
      }
      for (int n = 0; n < 4; ++n) weights[n * stride] /= sum;
      return whole - 1;
    }
    case Resize::kArea: break;
  }
  const float start = i * axis.scale, stop = (i + 1) * axis.scale;
  const int first = floor_of(start);
  for (int n = 0; n < count; ++n) {
    const float overlap = std::min<float>(stop, first + n + 1) - std::max<float>(start, first + n);
    weights[n * stride] = std::max(overlap, 0.0f) / axis.scale;
  }
  return first;
}

}  // namespace

Taps TapTable::build(Resize method, bool half_pixel_centers, int input_size, int output_size,
                     int padded, bool reverse) {
  const Axis axis{input_size, static_cast<float>(input_size) / output_size, half_pixel_centers};
  const int count = count_taps(method, axis, output_size);
  const size_t stride = padded;
  int32_t* const index = index_.reserve(count * stride);
  float* const weight = weight_.reserve(count * stride);
  for (int place = 0; place < padded; ++place) {
    const int i = std::min(place, output_size - 1);
    const int first =
        weigh(method, axis, reverse ? output_size - 1 - i : i, count, weight + place, stride);
    for (int n = 0; n < count; ++n) {
      index[n * stride + place] = std::clamp(first + n, 0, input_size - 1);
    }
  }
  return {count, index, weight};
}

}  // namespace ii
