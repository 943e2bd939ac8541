#include "jpeg/decode.h"
#include "jpeg/seek_index.h"
#include "pixels/packing.h"
#include "python/bindings.h"

namespace ii {
namespace {

using WritableRgb = nb::ndarray<uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;

void check_inside(Window crop, int64_t height, int64_t width) {
  if (crop.y < 0 || crop.x < 0 || crop.height < 1 || crop.width < 1 ||
      crop.height > height - crop.y || crop.width > width - crop.x) {
    throw nb::value_error("the crop does not lie within the image");
  }
}

bool decode_into(const nb::bytes& file, const WritableRgb& out, int y, int x, bool fast_dct,
                 int shrink, const nb::bytes& seek_index) {
  const std::optional<JpegHeader> header = parse_jpeg_header(view(file));
  if (!header) return false;
  if (shrink < 1 || 8 % shrink) throw nb::value_error("shrink must be 1, 2, 4 or 8");
  const Window window{y, x, static_cast<int>(out.shape(0)), static_cast<int>(out.shape(1))};
  check_inside(window, ceil_div(header->height, shrink), ceil_div(header->width, shrink));
  const DecodeOptions options{fast_dct, shrink, view(seek_index)};
  return without_gil([&] {
    const std::optional<Pixels> pixels = decode_jpeg(*header, window, options);
    if (pixels) narrow_pixels(*pixels, out.data());
    return pixels.has_value();
  });
}

std::optional<nb::bytes> index_of(const nb::bytes& file) {
  const std::optional<JpegHeader> header = parse_jpeg_header(view(file));
  if (!header) return std::nullopt;
  const auto index = without_gil([&] { return build_seek_index(*header); });
  return index ? std::optional(to_python(*index)) : std::nullopt;
}

std::optional<nb::bytes> rewrite(const nb::bytes& file) {
  const Bytes bytes = view(file);
  const auto rewritten = without_gil([&] { return to_single_scan(bytes); });
  return rewritten ? std::optional(to_python(*rewritten)) : std::nullopt;
}

nb::object describe_jpeg(const nb::bytes& file) {
  const std::optional<JpegHeader> header = parse_jpeg_header(view(file));
  if (!header) return nb::none();
  return nb::make_tuple(header->height, header->width, header->num_components, header->precision,
                        header->frame_marker, has_end_marker(*header), orientation_of(*header));
}

}  // namespace

void bind_jpeg(nb::module_& module) {
  module.attr("LIBJPEG_VERSION") = libjpeg_version();
  module.def("describe_jpeg", describe_jpeg, "file"_a);
  module.def("can_feed_libjpeg", can_feed_libjpeg);
  module.def("to_single_scan", rewrite, "file"_a);
  module.def("build_seek_index", index_of, "file"_a);
  module.def("decode_jpeg", decode_into, "file"_a, "out"_a.noconvert(), "y"_a = 0, "x"_a = 0,
             "fast_dct"_a = true, "shrink"_a = 1, "seek_index"_a = nb::bytes(""));
}

}  // namespace ii
