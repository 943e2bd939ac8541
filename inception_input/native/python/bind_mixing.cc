#include "pixels/output.h"
#include "python/arrays.h"

namespace ii {
namespace {

using Pairs = std::vector<std::array<size_t, 2>>;

template <typename Mix>
void for_each_pair(const Array& images, bool channels_first, const Pairs& pairs, Mix mix) {
  const Output first = first_row(images, 0, channels_first);
  const auto row = [&](size_t number) {
    if (number >= images.shape(0)) throw std::out_of_range("the batch has no such row");
    Output image = first;
    image.data = static_cast<uint8_t*>(first.data) + number * bytes_of(first);
    return image;
  };
  without_gil([&] {
    for (const auto& [a, b] : pairs) mix(row(a), row(b));
  });
}

void mix_rows(const Array& images, const Pairs& pairs, double share) {
  for_each_pair(images, false, pairs, [share](Output a, Output b) { mix_images(a, b, share); });
}

void swap_boxes_of_rows(const Array& images, bool channels_first, const Pairs& pairs,
                        std::array<int, 4> edges) {
  const Output image = first_row(images, 0, channels_first);
  const auto [top, left, bottom, right] = edges;
  if (top < 0 || left < 0 || bottom < top || right < left || bottom > image.height ||
      right > image.width) {
    throw nb::value_error("the box does not lie within the image");
  }
  const Window box{top, left, bottom - top, right - left};
  for_each_pair(images, channels_first, pairs,
                [box](Output a, Output b) { swap_boxes(a, b, box); });
}

}  // namespace

void bind_mixing(nb::module_& module) {
  module.def("mix_rows", mix_rows, "images"_a.noconvert(), "pairs"_a, "share"_a);
  module.def("swap_boxes", swap_boxes_of_rows, "images"_a.noconvert(), "channels_first"_a,
             "pairs"_a, "edges"_a);
}

}  // namespace ii
