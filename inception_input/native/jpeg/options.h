// How a JPEG is to be decoded.
#pragma once

#include "base/bytes.h"

namespace ii {

struct DecodeOptions {
  bool fast_dct = true;
  int shrink = 1;  // 1, 2, 4 or 8. The window is in the coordinates of the shrunken image.
  Bytes seek_index;
  bool pillow_cmyk = false;  // Convert inks as Pillow does, and not as TensorFlow does.
  Bytes packed{};            // What pack_jpeg made of the file, if it is at hand.
};

}  // namespace ii
