// An encoded image, opened: its size, and then the pixels of one window.
#pragma once

#include "jpeg/header.h"
#include "pixels/turn.h"
#include "render/recipe.h"

namespace ii {

// Sizes and windows are those of the upright image, if the recipe applies EXIF.
class Picture {
 public:
  // The arguments must outlive it. Throws BadImage.
  Picture(const Recipe& recipe, const EncodedImage& image, Host& host);

  Size size() const { return turn_.upright(stored_size_); }
  bool can_shrink() const { return jpeg_.has_value(); }

  // The pixels last until the thread's next call. With a `shrink` of 2, 4 or 8, there are about so
  // many times fewer on each side. Throws BadImage.
  //
  // It returns nothing if the file turns out to be irregular. The host has then decoded it, perhaps
  // to another size, and the next call succeeds.
  std::optional<Pixels> decode(Window window, int shrink = 1);

 private:
  void use_cached_coefficients();
  void use_cached_pixels();
  void open_other_format();
  void leave_to_host();

  const Recipe& recipe_;
  const EncodedImage& image_;
  Host& host_;
  Size stored_size_;
  Turn turn_;
  std::optional<JpegHeader> jpeg_;
  Bytes packed_;  // The JPEG's coefficients, if the cache has them.
  std::optional<PngHeader> png_;
  RgbImage rgb_{};  // Unless the kernel decodes the file.
};

}  // namespace ii
