// Between three bytes for each pixel, as NumPy has them, and our four.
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
    for (int x = 1; x < window.width; ++x, from += 3, to += 4) store(to, load<uint32_t>(from));
    store<uint32_t>(to, from[0] | from[1] << 8 | from[2] << 16);  // Nothing may follow the last.
  }
}

inline void narrow_pixels(Pixels in, uint8_t* rgb) {
  for (int y = 0; y < in.height; ++y) {
    const uint8_t* from = in.data + y * in.stride;
    for (int x = 0; x < in.width; ++x, from += 4, rgb += 3) std::memcpy(rgb, from, 3);
  }
}

}  // namespace ii
