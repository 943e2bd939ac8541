#include "render/render.h"

#include <algorithm>
#include <chrono>

#include "base/errors.h"
#include "pixels/buffer.h"
#include "pixels/output.h"
#include "render/chain.h"
#include "render/inception.h"
#include "render/picture.h"

namespace ii {
namespace {

// The largest of 1, 2, 4 and 8 that leaves the crop at least as large as the output.
int choose_shrink(Window crop, int output_size) {
  int shrink = 1;
  while (shrink < 8 && std::min(crop.height, crop.width) >= 2 * shrink * output_size) shrink *= 2;
  return shrink;
}

Window enclose(Window a, Window b) {
  const int y = std::min(a.y, b.y), x = std::min(a.x, b.x);
  return {y, x, std::max(a.y + a.height, b.y + b.height) - y,
          std::max(a.x + a.width, b.x + b.width) - x};
}

// Adds the time that passes to one total after another.
class Stopwatch {
 public:
  explicit Stopwatch(std::atomic<int64_t>& total) : total_(&total) {}
  ~Stopwatch() { switch_to(*total_); }

  void switch_to(std::atomic<int64_t>& total) {
    const auto now = std::chrono::steady_clock::now();
    *std::exchange(total_, &total) +=
        std::chrono::nanoseconds(now - std::exchange(start_, now)).count();
  }

 private:
  std::atomic<int64_t>* total_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// One view's way through its chains, which lie between its calls to the host.
class ViewJob {
 public:
  ViewJob(const View& view, const Drawing& blank, int64_t max_pixels)
      : view_(view),
        max_pixels_(max_pixels),
        blank_(blank),
        drawing_(draw_steps(view.steps, blank)),
        chain_(next_chain(blank.size)) {}

  Window source() const { return chain_.source(); }
  const Operations& operations() const { return drawing_.operations; }

  // `input` holds the window `source()`. The output may be null.
  Rendered run(Pixels input, const Output* output, Host& host, Bytes file) {
    const Window used = source();
    while (drawing_.awaits_call) {
      const Output result = host.call(operations().back(), render_for_call(input), file);
      if (operations().back().args[1]) {
        if (output) copy_result(result, *output);
        return {std::move(drawing_.operations),
                used,
                {nullptr, result.dtype, result.height, result.width, result.channels}};
      }
      input = go_on_after(result);
    }
    if (output) {
      require_size(chain_.result_size(), *output);
      if (output->channels != 1 && output->channels != 3)
        throw std::invalid_argument("an output has one or three channels");
      chain_.render(input, view_.scaling, *output);
    }
    const auto [height, width] = chain_.result_size();
    return {std::move(drawing_.operations), used, {nullptr, {}, height, width}};
  }

 private:
  Chain next_chain(Size size) const {
    return {
        std::span(operations()).subspan(done_, operations().size() - done_ - drawing_.awaits_call),
        size, max_pixels_};
  }

  Output render_for_call(Pixels input) const {
    thread_local Scratch<uint8_t> scratch;
    const Operation& call = operations().back();
    const auto [height, width] = chain_.result_size();
    Output image{
        nullptr, static_cast<DType>(call.int_arg(2)), height, width, 3, call.int_arg(3) != 0};
    image.data = scratch.reserve(bytes_of(image));
    chain_.render(input, image.dtype == DType::kUint8 ? Scaling() : view_.scaling, image);
    return image;
  }

  Pixels go_on_after(Output result) {
    thread_local ImageBuffer buffer;
    const Size size{result.height, result.width};
    done_ = operations().size();
    results_of_calls_.push_back(size);
    blank_.results_of_calls = results_of_calls_;
    drawing_ = draw_steps(view_.steps, blank_);
    chain_ = next_chain(size);
    const Canvas canvas = buffer.reserve({source().height, source().width});
    widen_pixels({static_cast<const uint8_t*>(result.data), size}, source(), canvas);
    return finished(canvas);
  }

  void require_size(Size size, Output output) const {
    if (size.height == output.height && size.width == output.width) return;
    throw Misfit(view_.sizer + " gives " + describe(size) + " pixels here and " +
                 describe({output.height, output.width}) +
                 " for another image, but a batch needs one size. Follow it with CenterCrop, "
                 "RandomResizedCrop, or a Resize of both sides");
  }

  void copy_result(Output result, Output output) const {
    require_size({result.height, result.width}, output);
    if (result.channels != output.channels || result.dtype != output.dtype) {
      throw Misfit(view_.sizer +
                   " gives another type or number of channels here than for another image, but a "
                   "batch needs one");
    }
    std::memcpy(output.data, result.data, bytes_of(output));
  }

  const View& view_;
  int64_t max_pixels_;
  Drawing blank_, drawing_;
  std::vector<Size> results_of_calls_;
  size_t done_ = 0;  // Operations.
  Chain chain_;
};

// Draws every view for an image of this size. Returns the window that they need together.
Window draw_views(const Recipe& recipe, const Drawing& blank, std::vector<ViewJob>& jobs) {
  jobs.clear();
  jobs.reserve(recipe.views.size());
  for (const View& view : recipe.views) jobs.emplace_back(view, blank, recipe.max_image_pixels);
  Window all = jobs.at(0).source();
  for (const ViewJob& job : jobs) all = enclose(all, job.source());
  return all;
}

}  // namespace

std::vector<Rendered> render(const Recipe& recipe, ExampleKey key, const EncodedImage& image,
                             std::span<const Output> outputs, Host& host) {
  Stopwatch stopwatch(recipe.effort->decoding);
  Picture picture(recipe, image, host);
  std::vector<ViewJob> jobs;
  Window decoded;
  std::optional<Pixels> pixels;
  while (!pixels) {
    decoded = draw_views(recipe, {key, image.boxes, picture.size(), {}}, jobs);
    const bool shrinks = recipe.scaled_decode && picture.can_shrink() && !outputs.empty();
    const int shrink = shrinks ? choose_shrink(decoded, outputs[0].width) : 1;
    pixels = picture.decode(decoded, shrink);
    if (pixels) stopwatch.switch_to(recipe.effort->transforming);
    if (pixels && shrink > 1) {
      render_inception(*pixels, std::span(jobs[0].operations()).subspan(1), outputs[0]);
      return {{jobs[0].operations(), decoded, {nullptr, {}, outputs[0].height, outputs[0].width}}};
    }
  }
  std::vector<Rendered> rendered;
  for (size_t n = 0; n < jobs.size(); ++n) {
    Window source = jobs[n].source();
    source.y -= decoded.y;
    source.x -= decoded.x;
    rendered.push_back(jobs[n].run(part_of(*pixels, source),
                                   outputs.empty() ? nullptr : &outputs[n], host, image.file));
  }
  return rendered;
}

}  // namespace ii
