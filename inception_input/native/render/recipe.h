// What rendering is given: a recipe, an encoded image and a host.
#pragma once

#include "augment/step.h"
#include "base/bytes.h"
#include "base/errors.h"
#include "cache/decoded_cache.h"
#include "pixels/packing.h"
#include "png/decode.h"

namespace ii {

// One of the images that a recipe makes of each example.
struct View {
  std::vector<Step> steps;
  Scaling scaling{};
  std::string sizer{};  // The step to blame if the results differ in size.
};

// Nanoseconds that a recipe's threads have spent.
struct Effort {
  std::atomic<int64_t> decoding{0}, transforming{0};
};

struct Recipe {
  std::vector<View> views;
  bool fast_dct = true;
  bool scaled_decode = false;  // Only for one view that is a crop and then a pass of Inception's.
  bool pillow_cmyk = false;
  int64_t max_image_pixels = int64_t{1} << 28;
  bool apply_exif = false;  // The host must then turn what it decodes.
  std::shared_ptr<DecodedCache> cache{};
  std::shared_ptr<Effort> effort = std::make_shared<Effort>();
};

struct EncodedImage {
  Bytes file;
  Bytes seek_index;
  std::span<const Box> boxes;
};

// What the kernel cannot do itself, and leaves to the program that it runs in.
class Host : public PngHost {
 public:
  virtual ~Host() = default;
  // Decodes a file that the kernel does not. The pixels last until the next call. Throws
  // BadImage.
  virtual RgbImage decode(Bytes file, int64_t max_pixels) = 0;
  // Makes a call. Its result is an image of bytes with three channels or, if the operation says so,
  // an output of the recipe's layout. It lasts until the next call.
  virtual Output call(const Operation& call, Output image, Bytes file) = 0;
};

// Throws BadImage if the image has more than `limit` pixels.
inline void check_pixel_limit(int64_t height, int64_t width, int64_t limit) {
  if (height * width <= limit) return;
  throw BadImage("the image has " + std::to_string(width) + "x" + std::to_string(height) +
                 " pixels, more than max_image_pixels (" + std::to_string(limit) + ")");
}

}  // namespace ii
