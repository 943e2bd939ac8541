// From an encoded image to the array that the model gets.
#pragma once

#include "augment/step.h"
#include "base/bytes.h"

namespace ii {

struct Recipe {
  std::vector<Step> steps;
  bool fast_dct = true;
  bool scaled_decode = false;
  int64_t max_image_pixels = int64_t{1} << 28;
};

struct EncodedImage {
  Bytes file;
  Bytes seek_index;
  std::span<const Box> boxes;
};

// A contiguous (height, width, 3) array.
struct RgbImage {
  const uint8_t* data;
  Size size;
};

// What the kernel cannot do itself, and leaves to the program that it runs in.
class Host {
 public:
  virtual ~Host() = default;
  // Decodes a file that libjpeg-turbo does not. The pixels last until the next call. Throws
  // BadImage.
  virtual RgbImage decode(Bytes file, int64_t max_pixels) = 0;
};

// Throws BadImage if the image has more than `limit` pixels.
void check_pixel_limit(int64_t height, int64_t width, int64_t limit);

// Draws, decodes what is needed and fills `output`. Returns what it did. Throws BadImage.
Operations render(const Recipe& recipe, ExampleKey key, const EncodedImage& image, Output output,
                  Host& host);

}  // namespace ii
