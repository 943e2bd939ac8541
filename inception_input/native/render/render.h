// From an image and its Distortion to the array that the model gets.
#pragma once

#include "augment/inception.h"
#include "jpeg/decode.h"

namespace ii {

// Throws BadImage if the image has more than `limit` pixels.
void check_pixel_limit(int64_t height, int64_t width, int64_t limit);

// In both, the crop must lie within the image.

// Returns false, leaving `output` alone, if the file is one for Pillow. Throws BadImage.
bool render_jpeg(const Recipe& recipe, const JpegHeader& header, Bytes seek_index,
                 const Distortion& distortion, Output output);

// `rgb` is a contiguous (height, width, 3) array.
void render_rgb(const Recipe& recipe, const uint8_t* rgb, int width, const Distortion& distortion,
                Output output);

}  // namespace ii
