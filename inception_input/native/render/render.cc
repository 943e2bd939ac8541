#include "render/render.h"

#include <algorithm>

#include "base/cpu.h"
#include "pixels/inception_taps.h"

namespace ii {
namespace {

void render_crop(const Recipe& recipe, Pixels crop, const Distortion& distortion, Output output) {
  thread_local TapTable across, down;
  thread_local Scratch<float> scratch;
  thread_local Scratch<int16_t> image;
  const int size = output.size, padded = ceil_div(size, kGroup) * kGroup;
  const bool centers = recipe.half_pixel_centers;
  PixelJob job{};
  job.input = crop;
  job.output = output;
  job.padded = padded;
  job.across = across.build(distortion.resize, centers, crop.width, size, padded, distortion.flip);
  job.down = down.build(distortion.resize, centers, crop.height, size, padded, false);
  job.colors = {distortion.color_order.c_str(), distortion.brightness, distortion.saturation,
                distortion.hue, distortion.contrast};
  const size_t row = size_t{3} * padded;
  job.line = scratch.reserve((2 + job.down.count) * row);
  job.row = job.line + row;
  job.resized_rows = job.row + row;
  if (distortion.color_order.find('C') != std::string::npos) job.image = image.reserve(size * row);
#if defined(__x86_64__)
  if (simd() == Simd::kAvx512) return avx512::run_pixel_job(job);
  if (simd() == Simd::kAvx2) return avx2::run_pixel_job(job);
#endif
  portable::run_pixel_job(job);
}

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

}  // namespace

void check_pixel_limit(int64_t height, int64_t width, int64_t limit) {
  if (height * width <= limit) return;
  throw BadImage("the image has " + std::to_string(width) + "x" + std::to_string(height) +
                 " pixels, more than max_image_pixels (" + std::to_string(limit) + ")");
}

bool render_jpeg(const Recipe& recipe, const JpegHeader& header, Bytes seek_index,
                 const Distortion& distortion, Output output) {
  check_pixel_limit(header.height, header.width, recipe.max_image_pixels);
  const int shrink = recipe.scaled_decode ? choose_shrink(distortion.crop, output.size) : 1;
  const std::optional<Pixels> crop = decode_jpeg(header, shrink_window(distortion.crop, shrink),
                                                 {recipe.fast_dct, shrink, seek_index});
  if (crop) render_crop(recipe, *crop, distortion, output);
  return crop.has_value();
}

void render_rgb(const Recipe& recipe, const uint8_t* rgb, int width, const Distortion& distortion,
                Output output) {
  thread_local Scratch<uint8_t> scratch;
  const Window crop = distortion.crop;
  const size_t stride = size_t{4} * crop.width;
  uint8_t* const pixels = scratch.reserve(stride * crop.height + Pixels::kSlack);
  for (int y = 0; y < crop.height; ++y) {
    const uint8_t* from = rgb + 3 * (static_cast<size_t>(crop.y + y) * width + crop.x);
    uint8_t* to = pixels + y * stride;
    for (int x = 0; x < crop.width; ++x, from += 3, to += 4) {
      store<uint32_t>(to, from[0] | from[1] << 8 | from[2] << 16);
    }
  }
  render_crop(recipe, {pixels, stride, crop.height, crop.width}, distortion, output);
}

}  // namespace ii
