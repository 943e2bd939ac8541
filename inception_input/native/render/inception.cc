#include "render/inception.h"

#include "base/bytes.h"
#include "base/cpu.h"
#include "pixels/inception_taps.h"
#include "pixels/output.h"
#include "pixels/packing.h"

namespace ii {

namespace {

void run_pass(Pixels input, std::span<const Operation> operations, Output output) {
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

  const bool resizes = operations.front().op == Op::kInceptionResize;
  bool flip = false;
  colors.clear();
  for (const Operation& operation : operations.subspan(resizes)) {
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

  const auto method =
      resizes ? static_cast<Resize>(operations.front().int_arg(2)) : Resize::kNearest;
  const bool centers = resizes && operations.front().int_arg(3);
  job.across = across.build(method, centers, input.width, output.width, job.padded, flip);
  job.down = down.build(method, centers, input.height, output.height, job.padded_height, false);
  job.line = scratch.reserve((2 + job.down.count) * row);
  job.row = job.line + row;
  job.resized_rows = job.row + row;
  II_BEST(run_pixel_job)(job);
}

// The result, with its channels last, lasts until the thread's next call.
Output run_pass_aside(Pixels input, std::span<const Operation> pass, DType dtype, Size size) {
  thread_local Scratch<uint8_t> scratch;
  Output aside{nullptr, dtype, size.height, size.width};
  aside.data = scratch.reserve(bytes_of(aside));
  run_pass(input, pass, aside);
  return aside;
}

}  // namespace

size_t inception_pass_length(std::span<const Operation> operations) {
  if (operations.empty() || !operations[0].is_inceptions()) return 0;
  size_t length = 0;
  int contrasts = 0;
  for (const Operation& operation : operations) {
    contrasts += operation.op == Op::kInceptionContrast;
    const bool follows = operation.op == Op::kFlipAcross || operation.op > Op::kInceptionResize;
    if (length && (!follows || contrasts > 1)) break;
    ++length;
  }
  return length;
}

void render_inception(Pixels input, std::span<const Operation> pass, Output output) {
  if (!output.channels_first) return run_pass(input, pass, output);
  move_channels_first(run_pass_aside(input, pass, output.dtype, {output.height, output.width}),
                      output);
}

void render_inception(Pixels input, std::span<const Operation> pass, Canvas out) {
  const Size size{out.height, out.width};
  const Output rgb = run_pass_aside(input, pass, DType::kUint8, size);
  widen_pixels({static_cast<const uint8_t*>(rgb.data), size}, {0, 0, size.height, size.width}, out);
}

}  // namespace ii
