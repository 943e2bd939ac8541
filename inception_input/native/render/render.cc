#include "render/render.h"

#include <algorithm>

#include "base/scratch.h"
#include "jpeg/decode.h"
#include "render/inception.h"

namespace ii {
namespace {

// The largest of 1, 2, 4 and 8 that leaves the crop at least as large as the output.
int choose_shrink(Window crop, int output_size) {
  int shrink = 1;
  while (shrink < 8 && std::min(crop.height, crop.width) >= 2 * shrink * output_size) shrink *= 2;
  return shrink;
}

Window shrink_window(Window crop, int shrink) {
  const auto nearest = [shrink](int edge) { return (edge + shrink / 2) / shrink; };
  const int y = nearest(crop.y), x = nearest(crop.x);
  return {y, x, nearest(crop.y + crop.height) - y, nearest(crop.x + crop.width) - x};
}

Pixels widen_pixels(RgbImage rgb, Window crop) {
  thread_local Scratch<uint8_t> scratch;
  const size_t stride = size_t{4} * crop.width;
  uint8_t* const pixels = scratch.reserve(stride * crop.height + Pixels::kSlack);
  for (int y = 0; y < crop.height; ++y) {
    const uint8_t* from =
        rgb.data + 3 * (static_cast<size_t>(crop.y + y) * rgb.size.width + crop.x);
    uint8_t* to = pixels + y * stride;
    for (int x = 0; x < crop.width; ++x, from += 3, to += 4) {
      store<uint32_t>(to, from[0] | from[1] << 8 | from[2] << 16);
    }
  }
  return {pixels, stride, crop.height, crop.width};
}

Operations draw(const Recipe& recipe, ExampleKey key, Size size, std::span<const Box> boxes,
                Output output) {
  check_pixel_limit(size.height, size.width, recipe.max_image_pixels);
  Operations drawn = draw_operations(recipe.steps, key, size, boxes);
  if (drawn.size() < 2 || drawn[0].op != Op::kCrop || drawn[1].op != Op::kInceptionResize ||
      drawn[1].whole(0) != output.height || drawn[1].whole(1) != output.width) {
    throw std::invalid_argument("the steps must crop, and then resize to the output's size");
  }
  return drawn;
}

}  // namespace

void check_pixel_limit(int64_t height, int64_t width, int64_t limit) {
  if (height * width <= limit) return;
  throw BadImage("the image has " + std::to_string(width) + "x" + std::to_string(height) +
                 " pixels, more than max_image_pixels (" + std::to_string(limit) + ")");
}

Operations render(const Recipe& recipe, ExampleKey key, const EncodedImage& image, Output output,
                  Host& host) {
  Operations drawn;
  std::optional<Pixels> pixels;
  if (const std::optional<JpegHeader> header = parse_jpeg_header(image.file)) {
    drawn = draw(recipe, key, {header->height, header->width}, image.boxes, output);
    const Window crop = drawn[0].window();
    const int shrink = recipe.scaled_decode ? choose_shrink(crop, output.width) : 1;
    pixels = decode_jpeg(*header, shrink_window(crop, shrink),
                         {recipe.fast_dct, shrink, image.seek_index});
  }
  if (!pixels) {
    const RgbImage rgb = host.decode(image.file, recipe.max_image_pixels);
    drawn = draw(recipe, key, rgb.size, image.boxes, output);
    pixels = widen_pixels(rgb, drawn[0].window());
  }
  render_inception(*pixels, std::span(drawn).subspan(1), output);
  return drawn;
}

}  // namespace ii
