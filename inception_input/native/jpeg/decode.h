// Decodes a window of a JPEG, to exactly the pixels that decoding all of it would give there.
#pragma once

#include <stdexcept>
#include <string>

#include "augment/inception.h"
#include "jpeg/header.h"
#include "pixels/inception_rows.h"

namespace ii {

// No decoder can help: the image is cut short, or over a limit.
struct BadImage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct DecodeOptions {
  bool fast_dct = true;
  int shrink = 1;  // 1, 2, 4 or 8. The window is in the coordinates of the shrunken image.
  Bytes seek_index;
};

// The version of libjpeg-turbo that the build used, or "" if it had none.
std::string libjpeg_version();

// `window` must lie within the image. The pixels last until the thread's next call. Returns
// nothing if libjpeg-turbo is missing or refuses the file. Throws BadImage.
std::optional<Pixels> decode_jpeg(const JpegHeader& header, Window window,
                                  const DecodeOptions& options);

}  // namespace ii
