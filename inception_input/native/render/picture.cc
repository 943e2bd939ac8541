#include "render/picture.h"

#include "base/crc32c.h"
#include "jpeg/decode.h"
#include "pixels/buffer.h"

namespace ii {
namespace {

Window shrink_window(Window crop, int shrink) {
  const auto nearest = [shrink](int edge) { return (edge + shrink / 2) / shrink; };
  const int y = nearest(crop.y), x = nearest(crop.x);
  return {y, x, nearest(crop.y + crop.height) - y, nearest(crop.x + crop.width) - x};
}

}  // namespace

Picture::Picture(const Recipe& recipe, uint64_t id, const EncodedImage& image, Host& host)
    : recipe_(recipe), image_(image), host_(host) {
  static const bool has_libjpeg = !libjpeg_version().empty();
  if (has_libjpeg) jpeg_ = parse_jpeg_header(image.file);
  if (jpeg_) {
    stored_size_ = {jpeg_->height, jpeg_->width};
    if (recipe.apply_exif) turn_ = Turn(orientation_of(*jpeg_));
  } else if (recipe.cache) {
    const DecodedCache::Key key{id, image.file.size(), crc32c(image.file)};
    if (const auto kept = recipe.cache->find(key)) {
      stored_size_ = (rgb_ = *kept).size;
    } else {
      leave_to_host();
      const size_t bytes = size_t{3} * rgb_.size.height * rgb_.size.width;
      recipe.cache->keep(key, rgb_.size, [&](uint8_t* out) { std::memcpy(out, rgb_.data, bytes); });
    }
  } else {
    leave_to_host();
  }
  check_pixel_limit(stored_size_.height, stored_size_.width, recipe.max_image_pixels);
}

void Picture::leave_to_host() {
  jpeg_.reset();
  turn_ = Turn();
  rgb_ = host_.decode(image_.file, recipe_.max_image_pixels);
  stored_size_ = rgb_.size;
}

std::optional<Pixels> Picture::decode(Window window, int shrink) {
  if (!jpeg_) {
    thread_local ImageBuffer buffer;
    const Canvas canvas = buffer.reserve({window.height, window.width});
    widen_pixels(rgb_, window, canvas);
    return finished(canvas);
  }
  // TensorFlow turns no photo, so a turned one has Pillow's pixels under every recipe.
  const bool is_turned = !turn_.is_none();
  const auto pixels =
      decode_jpeg(*jpeg_, shrink_window(turn_.source_of(window, stored_size_), shrink),
                  {recipe_.fast_dct && !is_turned, shrink, image_.seek_index,
                   recipe_.pillow_cmyk || is_turned});
  if (pixels) return turn_.run(*pixels);
  leave_to_host();
  return std::nullopt;
}

}  // namespace ii
