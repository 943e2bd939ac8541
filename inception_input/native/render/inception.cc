#include "render/inception.h"

#include "base/bytes.h"
#include "base/cpu.h"
#include "pixels/inception_taps.h"

namespace ii {

void render_inception(Pixels input, std::span<const Operation> operations, Output output) {
  thread_local TapTable across, down;
  thread_local Scratch<float> scratch;
  thread_local Scratch<int16_t> image;
  thread_local std::vector<ColorChange> colors;
  PixelJob job{};
  job.input = input;
  job.output = output;
  job.padded = ceil_div(output.width, kGroup) * kGroup;
  job.padded_height = output.height;
  const size_t row = size_t{3} * job.padded;

  const Operation& resize = operations.front();
  bool flip = false;
  colors.clear();
  for (const Operation& operation : operations.subspan(1)) {
    if (operation.op == Op::kFlipAcross) {
      flip = !flip;
      continue;
    }
    const int kind = static_cast<int>(operation.op) - static_cast<int>(Op::kInceptionBrightness);
    colors.push_back({static_cast<ColorChange::Kind>(kind), static_cast<float>(operation.args[0])});
    if (operation.op == Op::kInceptionContrast) job.image = image.reserve(output.height * row);
  }
  job.first_color = colors.data();
  job.end_color = colors.data() + colors.size();

  const auto method = static_cast<Resize>(resize.whole(2));
  const bool centers = resize.whole(3);
  job.across = across.build(method, centers, input.width, output.width, job.padded, flip);
  job.down = down.build(method, centers, input.height, output.height, job.padded_height, false);
  job.line = scratch.reserve((2 + job.down.count) * row);
  job.row = job.line + row;
  job.resized_rows = job.row + row;
#if defined(__x86_64__)
  if (simd() == Simd::kAvx512) return avx512::run_pixel_job(job);
  if (simd() == Simd::kAvx2) return avx2::run_pixel_job(job);
#endif
  portable::run_pixel_job(job);
}

}  // namespace ii
