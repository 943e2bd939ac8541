// The words that every layer uses for images.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ii {

struct Size {
  int height = 0, width = 0;
};

struct Window {
  int y = 0, x = 0, height = 0, width = 0;
};

// An object's place, as fractions of the image.
struct Box {
  float ymin, xmin, ymax, xmax;
  bool operator==(const Box&) const = default;
};

// Rows of four-byte pixels: red, green, blue and a spare.
struct Pixels {
  static constexpr size_t kSlack = 128;  // Readable bytes that must follow the last row.
  const uint8_t* data;
  size_t stride;
  int height, width;
};

// The same, for writing. Each row may be overrun by a vector, which its stride leaves room for.
struct Canvas {
  uint8_t* data;
  size_t stride;
  int height, width;
};

// Numbered as in transforms/arguments.py.
enum class Filter { kNearest, kBilinear, kBicubic, kLanczos, kBox, kHamming };
enum class Padding { kConstant, kEdge, kReflect, kSymmetric };

// A level x of a channel becomes (x * multiplier / divisor - mean) / deviation, with each result
// rounded to float32, as it is in PyTorch. It has no effect on an output of bytes.
struct Scaling {
  float multiplier = 1, divisor = 127.5;
  float mean[3] = {1, 1, 1}, deviation[3] = {1, 1, 1};
};

enum class DType { kFloat32, kFloat16, kUint8 };

constexpr size_t kValueBytes[] = {4, 2, 1};  // By DType.

// One image of a batch: a contiguous (height, width, channels) array, or one with its channels
// first.
struct Output {
  void* data;
  DType dtype;
  int height, width;
  int channels = 3;
  bool channels_first = false;
};

}  // namespace ii
