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

enum class DType { kFloat32, kFloat16, kUint8 };

// One image of a batch: a contiguous (height, width, 3) array.
struct Output {
  void* data;
  DType dtype;
  int height, width;
};

}  // namespace ii
