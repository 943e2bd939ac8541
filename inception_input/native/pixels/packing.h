// From three bytes for each pixel, as NumPy has them, to our four.
#pragma once

#include "base/bytes.h"
#include "base/image.h"

namespace ii {

// A contiguous (height, width, 3) array.
struct RgbImage {
  const uint8_t* data;
  Size size;
};

inline void widen_pixels(RgbImage rgb, Window window, Canvas out) {
  for (int y = 0; y < window.height; ++y) {
    const uint8_t* from =
        rgb.data + 3 * (static_cast<size_t>(window.y + y) * rgb.size.width + window.x);
    uint8_t* to = out.data + y * out.stride;
    for (int x = 0; x < window.width; ++x, from += 3, to += 4) {
      store<uint32_t>(to, from[0] | from[1] << 8 | from[2] << 16);
    }
  }
}

}  // namespace ii
