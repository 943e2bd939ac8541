#include "render/picture.h"

#include <algorithm>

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

Picture::Picture(const Recipe& recipe, const EncodedImage& image, Host& host)
    : recipe_(recipe), image_(image), host_(host) {
  static const bool has_libjpeg = !libjpeg_version().empty();
  if (has_libjpeg) jpeg_ = parse_jpeg_header(image.file);
  if (jpeg_) {
    stored_size_ = {jpeg_->height, jpeg_->width};
    if (recipe.apply_exif) turn_ = Turn(orientation_of(*jpeg_));
  } else if (recipe.cache) {
    use_cached_pixels();
  } else {
    open_other_format();
  }
  check_pixel_limit(stored_size_.height, stored_size_.width, recipe.max_image_pixels);
  if (jpeg_ && recipe.cache) use_cached_coefficients();
}

// An irregular file gets an empty entry, so that it is not tried again.
void Picture::use_cached_coefficients() {
  DecodedCache& cache = *recipe_.cache;
  if (!may_pack(*jpeg_)) return cache.pass_over();
  const Digest key = cache.key_of_coefficients(image_.file);
  if (const auto entry = cache.find(key)) {
    packed_ = *entry;
  } else if (cache.may_fit(image_.file.size())) {
    packed_ = pack_jpeg(*jpeg_);
    cache.keep(key, packed_, image_.file.size());
  }
}

// An entry is the height and the width, in 32 bits each, and then the pixels.
void Picture::use_cached_pixels() {
  DecodedCache& cache = *recipe_.cache;
  const Digest key = cache.key_of_pixels(image_.file);
  const auto entry_bytes = [](Size size) {
    return sizeof size + size_t{3} * size.height * size.width;
  };
  if (const auto entry = cache.find(key); entry && entry->size() > sizeof(Size)) {
    const auto size = load<Size>(entry->data());
    if (size.height > 0 && size.width > 0 && entry->size() == entry_bytes(size)) {
      rgb_ = {entry->data() + sizeof size, stored_size_ = size};
      return;
    }
  }
  open_other_format();
  if (!cache.may_fit(entry_bytes(stored_size_))) return;
  const auto pixels = png_ ? decode({0, 0, stored_size_.height, stored_size_.width}) : std::nullopt;
  thread_local Scratch<uint8_t> scratch;
  const size_t bytes = entry_bytes(stored_size_);
  uint8_t *const entry = scratch.reserve(bytes), *const rgb = entry + sizeof(Size);
  store(entry, stored_size_);
  if (pixels) {
    narrow_pixels(*pixels, rgb);
  } else {
    std::copy_n(rgb_.data, bytes - sizeof(Size), rgb);
  }
  png_.reset();
  rgb_ = {rgb, stored_size_};
  cache.keep(key, {entry, bytes}, bytes);
}

void Picture::open_other_format() {
  if (!(png_ = parse_png_header(image_.file))) return leave_to_host();
  stored_size_ = png_->size;
  // The host refuses a file past the limit, and may find other fault with it first.
  if (int64_t{stored_size_.height} * stored_size_.width > recipe_.max_image_pixels) leave_to_host();
}

void Picture::leave_to_host() {
  jpeg_.reset();
  png_.reset();
  turn_ = Turn();
  rgb_ = host_.decode(image_.file, recipe_.max_image_pixels);
  stored_size_ = rgb_.size;
}

std::optional<Pixels> Picture::decode(Window window, int shrink) {
  if (png_) {
    const auto pixels = decode_png(*png_, window, host_);
    if (!pixels) leave_to_host();
    return pixels;
  }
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
                   recipe_.pillow_cmyk || is_turned, packed_});
  if (pixels) return turn_.run(*pixels);
  leave_to_host();
  return std::nullopt;
}

}  // namespace ii
