#include <algorithm>

#include "base/cpu.h"
#include "jpeg/seek_index.h"
#include "python/bindings.h"
#include "render/preprocess.h"

namespace ii {
namespace {

using Corners = std::tuple<int, int, int, int>;  // y, x, height, width
using Image = nb::ndarray<nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;
using Images = nb::ndarray<nb::shape<-1, -1, -1, 3>, nb::c_contig, nb::device::cpu>;
using Rgb = nb::ndarray<const uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;
using WritableRgb = nb::ndarray<uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;
template <typename T>
using Column = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// The last three axes of `array`, as an Output.
template <typename Array>
Output as_output(const Array& array) {
  const size_t size = array.shape(array.ndim() - 2);
  if (size == 0 || array.shape(array.ndim() - 3) != size) {
    throw nb::value_error("the output must be square and not empty");
  }
  const nb::dlpack::dtype half{static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
  DType dtype = DType::kFloat32;
  if (array.dtype() == half) {
    dtype = DType::kFloat16;
  } else if (array.dtype() == nb::dtype<uint8_t>()) {
    dtype = DType::kUint8;
  } else if (array.dtype() != nb::dtype<float>()) {
    throw nb::type_error("the output must be float32, float16 or uint8");
  }
  return {array.data(), dtype, static_cast<int>(size)};
}

void check_inside(Window crop, int64_t height, int64_t width) {
  if (crop.y < 0 || crop.x < 0 || crop.height < 1 || crop.width < 1 ||
      crop.height > height - crop.y || crop.width > width - crop.x) {
    throw nb::value_error("the crop does not lie within the image");
  }
}

Distortion draw(const Recipe& recipe, std::tuple<uint64_t, uint64_t, uint64_t> key, int height,
                int width, const std::vector<Box>& boxes) {
  if (height < 1 || width < 1) throw nb::value_error("the image is empty");
  for (const Box& box : boxes) {
    if (!std::all_of(box.begin(), box.end(), [](float edge) { return edge >= 0 && edge <= 1; })) {
      throw nb::value_error("boxes must lie within [0, 1]");
    }
  }
  const auto [seed, epoch, id] = key;
  return draw_distortion(recipe, {seed, epoch, id}, height, width, boxes);
}

bool render_encoded(const Recipe& recipe, const nb::bytes& file, const nb::bytes& seek_index,
                    const Distortion& distortion, const Image& out) {
  const std::optional<JpegHeader> header = parse_jpeg_header(view(file));
  if (!header) return false;
  check_inside(distortion.crop, header->height, header->width);
  const Output output = as_output(out);
  const Bytes index = view(seek_index);
  return without_gil([&] { return render_jpeg(recipe, *header, index, distortion, output); });
}

void render_decoded(const Recipe& recipe, const Rgb& rgb, const Distortion& distortion,
                    const Image& out) {
  const int width = static_cast<int>(rgb.shape(1));
  check_inside(distortion.crop, static_cast<int64_t>(rgb.shape(0)), width);
  const Output output = as_output(out);
  without_gil([&] { render_rgb(recipe, rgb.data(), width, distortion, output); });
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
    uint8_t* to = out.data();
    for (int row = 0; pixels && row < window.height; ++row) {
      const uint8_t* from = pixels->data + row * pixels->stride;
      for (int n = 0; n < window.width; ++n, from += 4, to += 3) std::memcpy(to, from, 3);
    }
    return pixels.has_value();
  });
}

std::optional<nb::bytes> index_of(const nb::bytes& file) {
  const std::optional<JpegHeader> header = parse_jpeg_header(view(file));
  if (!header) return std::nullopt;
  const auto index = without_gil([&] { return build_seek_index(*header); });
  return index ? std::optional(to_python(*index)) : std::nullopt;
}

nb::object describe_jpeg(const nb::bytes& file) {
  const std::optional<JpegHeader> header = parse_jpeg_header(view(file));
  if (!header) return nb::none();
  return nb::make_tuple(header->height, header->width, header->num_components, header->precision,
                        header->frame_marker, has_end_marker(*header), header->scan_start);
}

std::tuple<std::vector<size_t>, int64_t, int64_t> preprocess(
    const Preprocessor& self, const std::vector<const Record*>& records, const Images& images,
    const Column<int32_t>& labels, const Column<int64_t>& ids) {
  if (std::min({images.shape(0), labels.shape(0), ids.shape(0)}) < records.size()) {
    throw nb::value_error("the arrays have fewer rows than there are records");
  }
  Output output = as_output(images);
  const size_t row_bytes = size_t{3} * output.size * output.size * images.itemsize();
  std::vector<size_t> left_over;
  BoxCounts boxes;
  without_gil([&] {
    for (size_t row = 0; row < records.size(); ++row) {
      output.data = static_cast<uint8_t*>(images.data()) + row * row_bytes;
      ids(row) = records[row]->id;
      if (!self.run(*records[row], output, labels(row), boxes)) left_over.push_back(row);
    }
  });
  return {left_over, boxes.repaired, boxes.dropped};
}

void bind_recipe(nb::module_& module) {
  nb::enum_<Resize>(module, "Resize")
      .value("BILINEAR", Resize::kBilinear)
      .value("NEAREST", Resize::kNearest)
      .value("BICUBIC", Resize::kBicubic)
      .value("AREA", Resize::kArea);

  using Range = std::array<float, 2>;
  nb::class_<Recipe>(module, "Recipe")
      .def(nb::init<bool, Range, Range, float, double, bool, std::vector<Resize>,
                    std::vector<std::string>, bool, bool, bool, int64_t>(),
           nb::kw_only(), "training"_a, "area_range"_a, "aspect_ratio_range"_a,
           "min_object_covered"_a, "central_fraction"_a, "flip"_a, "resize_methods"_a,
           "color_orders"_a, "half_pixel_centers"_a, "fast_dct"_a, "scaled_decode"_a,
           "max_image_pixels"_a)
      .def_ro("max_image_pixels", &Recipe::max_image_pixels)
      .def("draw", draw, "key"_a, "height"_a, "width"_a, "boxes"_a)
      .def("render_jpeg", render_encoded, "file"_a, "seek_index"_a, "distortion"_a,
           "out"_a.noconvert())
      .def("render_rgb", render_decoded, "rgb"_a, "distortion"_a, "out"_a.noconvert());

  nb::class_<Distortion>(module, "Distortion")
      .def(nb::init<>())
      .def_prop_rw(
          "crop",
          [](const Distortion& self) {
            return Corners{self.crop.y, self.crop.x, self.crop.height, self.crop.width};
          },
          [](Distortion& self, Corners crop) {
            std::tie(self.crop.y, self.crop.x, self.crop.height, self.crop.width) = crop;
          })
      .def_rw("resize", &Distortion::resize)
      .def_rw("flip", &Distortion::flip)
      .def_rw("color_order", &Distortion::color_order)
      .def_rw("brightness", &Distortion::brightness)
      .def_rw("saturation", &Distortion::saturation)
      .def_rw("hue", &Distortion::hue)
      .def_rw("contrast", &Distortion::contrast);
}

}  // namespace

void bind_images(nb::module_& module) {
  nb::exception<BadImage>(module, "BadImage", PyExc_ValueError);
  module.attr("LIBJPEG_VERSION") = libjpeg_version();
  module.attr("SIMD") = kSimdNames[static_cast<int>(simd())];
  bind_recipe(module);

  nb::class_<Preprocessor>(module, "Preprocessor")
      .def(nb::init<Keys, Recipe, uint64_t, int64_t, int64_t, int64_t>(), "keys"_a, "recipe"_a,
           "seed"_a, "lowest_label"_a, "highest_label"_a, "label_offset"_a)
      .def("run", preprocess, "records"_a, "images"_a.noconvert(), "labels"_a.noconvert(),
           "ids"_a.noconvert());

  module.def("check_pixel_limit", check_pixel_limit, "height"_a, "width"_a, "limit"_a);
  module.def("describe_jpeg", describe_jpeg, "file"_a);
  module.def("build_seek_index", index_of, "file"_a);
  module.def("decode_jpeg", decode_into, "file"_a, "out"_a.noconvert(), "y"_a = 0, "x"_a = 0,
             "fast_dct"_a = true, "shrink"_a = 1, "seek_index"_a = nb::bytes(""));
}

}  // namespace ii
