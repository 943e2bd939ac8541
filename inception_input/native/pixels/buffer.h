// Room for an image in the making.
#pragma once

#include "base/image.h"
#include "base/scratch.h"

namespace ii {

class ImageBuffer {
 public:
  // The earlier contents are lost.
  Canvas reserve(Size size) {
    const size_t stride = 64 * (static_cast<size_t>(size.width) / 16 + 2);
    return {scratch_.reserve(stride * size.height + Pixels::kSlack), stride, size.height,
            size.width};
  }

 private:
  Scratch<uint8_t> scratch_;
};

inline Pixels finished(Canvas canvas) {
  return {canvas.data, canvas.stride, canvas.height, canvas.width};
}

inline Pixels part_of(Pixels image, Window window) {
  return {image.data + window.y * image.stride + size_t{4} * window.x, image.stride, window.height,
          window.width};
}

}  // namespace ii
