#include "render/chain.h"

#include <algorithm>
#include <optional>

#include "augment/step.h"
#include "base/bytes.h"
#include "base/cpu.h"
#include "base/errors.h"
#include "pixels/blur.h"
#include "pixels/buffer.h"
#include "pixels/color_rows.h"
#include "pixels/filter_rows.h"
#include "pixels/levels.h"
#include "pixels/output.h"
#include "pixels/remap.h"
#include "pixels/resize.h"
#include "pixels/resize_rows.h"
#include "pixels/warp_rows.h"
#include "render/inception.h"

namespace ii {
namespace {

constexpr int64_t kAlwaysAllowedPixels = 1 << 22;  // A low limit on files must not forbid a step.

Window all_of(Size size) { return {0, 0, size.height, size.width}; }

// Whether any pixel of the result may depend on every pixel of the input.
bool needs_whole_image(const Operation& operation) {
  const Op op = operation.op;
  return op == Op::kAffine || (op >= Op::kContrast && op <= Op::kBoxBlur) ||
         operation.is_inceptions();
}

// The operation as a mere copying of pixels, if it is one.
std::optional<Remapping> as_remapping(const Operation& operation, Size size, Window wanted) {
  const auto arg = [&](int n) { return operation.int_arg(n); };
  if (operation.op == Op::kPad) {
    const auto padding = static_cast<Padding>(arg(4));
    return Remapping{padded_places(size.height, arg(0), arg(1), padding, wanted.y, wanted.height),
                     padded_places(size.width, arg(2), arg(3), padding, wanted.x, wanted.width),
                     static_cast<uint32_t>(arg(5))};
  }
  if (operation.op == Op::kFlipDown) {
    return Remapping{reversed_places(size.height, wanted.y, wanted.height),
                     stepped_places(size.width, 0, 1, wanted.x, wanted.width)};
  }
  if (operation.op == Op::kResize && static_cast<Filter>(arg(2)) == Filter::kNearest) {
    return Remapping{
        stepped_places(size.height, 0, 1.0 * size.height / arg(0), wanted.y, wanted.height),
        stepped_places(size.width, 0, 1.0 * size.width / arg(1), wanted.x, wanted.width)};
  }
  return std::nullopt;
}

bool is_filtered_resize(const Operation& operation) {
  return operation.op == Op::kResize &&
         static_cast<Filter>(operation.int_arg(2)) != Filter::kNearest;
}

Resizing as_resizing(const Operation& operation, Size size) {
  return {size,
          {operation.int_arg(0), operation.int_arg(1)},
          static_cast<Filter>(operation.int_arg(2))};
}

Window source_of(const Operation& operation, Size size, Window wanted) {
  if (needs_whole_image(operation)) return all_of(size);
  if (const auto remapping = as_remapping(operation, size, wanted)) return remapping->source();
  if (operation.op == Op::kResize) return as_resizing(operation, size).source_of(wanted);
  if (operation.op == Op::kFlipAcross) wanted.x = size.width - wanted.x - wanted.width;
  if (operation.op == Op::kCrop) {
    wanted.y += operation.int_arg(0);
    wanted.x += operation.int_arg(1);
  }
  return wanted;
}

void warp(const Operation& operation, Pixels in, Canvas out) {
  const double* const m = &operation.args[4];
  const auto reach = [&](int n) {
    return std::abs(m[n]) * out.width + std::abs(m[n + 1]) * out.height + std::abs(m[n + 2]);
  };
  if (!(reach(0) < 1 << 30 && reach(3) < 1 << 30) || in.stride / 4 * in.height >= size_t{1} << 31) {
    throw Misfit("an affine step is too extreme for an image of " +
                 describe({in.height, in.width}) + " pixels");
  }
  const auto filter = static_cast<Filter>(operation.int_arg(2));
  if (filter == Filter::kNearest) return warp_nearest(in, m, operation.int_arg(3), out);
  II_BEST(warp)(in, m, filter, operation.int_arg(3), out);
}

int mean_grey(Pixels in) {
  return static_cast<int>(II_BEST(sum_of_grey)(in) / (1.0 * in.height * in.width) + 0.5);
}

// `in` holds `source_of(operation, size, wanted)`, and `out` gets the window `wanted`.
void apply(const Operation& operation, Size size, Pixels in, Window wanted, Canvas out) {
  if (const auto remapping = as_remapping(operation, size, wanted)) return remapping->run(in, out);
  const double amount = operation.args[0];
  const auto factor = static_cast<float>(amount);
  switch (operation.op) {
    case Op::kFlipAcross: return II_BEST(mirror)(in, out);
    case Op::kResize: return as_resizing(operation, size).run(in, wanted, out);
    case Op::kAffine: return warp(operation, in, out);
    case Op::kBrightness: return II_BEST(blend_with_level)(in, 0, factor, out);
    case Op::kBlend: return II_BEST(blend_with_level)(in, operation.int_arg(1), factor, out);
    case Op::kLookUp: return apply_levels(in, load<Levels>(operation.table), out);
    case Op::kContrast: return II_BEST(blend_with_level)(in, mean_grey(in), factor, out);
    case Op::kSaturation: return II_BEST(blend_with_grey)(in, factor, out);
    case Op::kGrayscale: return II_BEST(blend_with_grey)(in, 0, out);
    case Op::kHue: return II_BEST(shift_hue)(in, static_cast<int>(amount * 255), out);
    case Op::kInvert: return apply_levels(in, solarize_levels(0), out);
    case Op::kSolarize: return apply_levels(in, solarize_levels(amount), out);
    case Op::kSolarizeAdd: return apply_levels(in, solarize_add_levels(operation.int_arg(0)), out);
    case Op::kPosterize: return apply_levels(in, posterize_levels(operation.int_arg(0)), out);
    case Op::kAutocontrast: return apply_levels(in, autocontrast_levels(in), out);
    case Op::kEqualize: return apply_levels(in, equalize_levels(in), out);
    case Op::kSharpness: return II_BEST(sharpen)(in, factor, out);
    case Op::kGaussianBlur:
      return gaussian_blur(in, amount, operation.int_arg(1), operation.int_arg(2), out);
    case Op::kBoxBlur: return box_blur(in, factor, out);
    default: throw std::logic_error("a chain cannot run " + std::string(operation.info().name));
  }
}

// Rows are padded, so a very narrow image takes the room of a wider one.
void check_room(Window made, int64_t max_pixels) {
  if (int64_t{std::max(made.width, 32)} * made.height <= std::max(max_pixels, kAlwaysAllowedPixels))
    return;
  throw BadImage("the steps would work on " + describe({made.height, made.width}) +
                 " pixels of it, which need more room than max_image_pixels (" +
                 std::to_string(max_pixels) + ") allows");
}

bool is_inceptions_range(const Scaling& scaling) {
  const Scaling usual;
  return scaling.multiplier == usual.multiplier && scaling.divisor == usual.divisor &&
         std::equal(usual.mean, usual.mean + 3, scaling.mean) &&
         std::equal(usual.deviation, usual.deviation + 3, scaling.deviation);
}

}  // namespace

Chain::Chain(std::span<const Operation> operations, Size size, int64_t max_pixels)
    : operations_(operations), sizes_{size}, needed_(operations.size() + 1) {
  for (const Operation& operation : operations)
    sizes_.push_back(size_after(operation, sizes_.back()));
  needed_.back() = all_of(sizes_.back());
  for (size_t n = operations.size(); n-- > 0;) {
    const Window made = needs_whole_image(operations[n]) ? all_of(sizes_[n + 1]) : needed_[n + 1];
    if (operations[n].op != Op::kCrop) check_room(made, max_pixels);
    needed_[n] = source_of(operations[n], sizes_[n], needed_[n + 1]);
  }
  for (const Window window : needed_)
    most_pixels_ = std::max(most_pixels_, int64_t{window.height} * window.width);
  check_room(source(), max_pixels);
}

Pixels Chain::run_first(size_t count, Pixels image) const {
  thread_local ImageBuffer buffers[2];
  int turn = 0;
  for (size_t n = 0; n < count;) {
    const Operation& operation = operations_[n];
    if (operation.op == Op::kCrop || operation.op == Op::kErase) {
      ++n;
      continue;
    }
    const size_t next =
        n + std::max<size_t>(1, inception_pass_length(operations_.subspan(n, count - n)));
    const Window wanted = needed_[next],
                 made = needs_whole_image(operation) ? all_of(sizes_[next]) : wanted;
    const Canvas out = buffers[turn ^= 1].reserve({made.height, made.width});
    if (operation.is_inceptions()) {
      render_inception(image, operations_.subspan(n, next - n), out);
    } else {
      apply(operation, sizes_[n], image, made, out);
    }
    image =
        part_of(finished(out), {wanted.y - made.y, wanted.x - made.x, wanted.height, wanted.width});
    n = next;
  }
  return image;
}

void Chain::render(Pixels input, const Scaling& scaling, Output output) const {
  // A last pass of Inception's works in floats, and so writes the output itself where it can.
  size_t last_pass = 0;
  while (last_pass < operations_.size()) {
    const size_t length = inception_pass_length(operations_.subspan(last_pass));
    if (last_pass + length == operations_.size()) break;
    last_pass += std::max<size_t>(1, length);
  }
  if (last_pass < operations_.size() && output.channels == 3 && is_inceptions_range(scaling)) {
    return render_inception(run_first(last_pass, input), operations_.subspan(last_pass), output);
  }
  // The writer mirrors, and takes the rows of a last resize as they are made.
  size_t count = operations_.size();
  bool is_mirrored = false;
  for (; count; --count) {
    const Op op = operations_[count - 1].op;
    if (op != Op::kCrop && op != Op::kErase && op != Op::kFlipAcross) break;
    is_mirrored ^= op == Op::kFlipAcross;
  }
  RowWriter writer(scaling, output, is_mirrored);
  if (count && is_filtered_resize(operations_[count - 1])) {
    as_resizing(operations_[count - 1], sizes_[count - 1])
        .run(run_first(count - 1, input), needed_[count], writer);
  } else {
    writer.write(run_first(count, input));
  }
  for (const Operation& operation : operations_) {
    if (operation.op != Op::kErase) continue;
    const bool is_one_color = static_cast<Erasure>(operation.int_arg(4)) == Erasure::kOneColor;
    erase(output, operation.window(),
          {&operation.args[6], &operation.args[9], static_cast<uint64_t>(operation.args[5]),
           is_one_color});
  }
}

}  // namespace ii
