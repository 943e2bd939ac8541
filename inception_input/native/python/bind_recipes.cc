#include <algorithm>

#include "augment/samplers.h"
#include "base/cpu.h"
#include "base/errors.h"
#include "python/bindings.h"
#include "render/preprocess.h"

namespace ii {
namespace {

using Array = nb::ndarray<nb::c_contig, nb::device::cpu>;
using Rgb = nb::ndarray<const uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;
template <typename T>
using Column = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Key = std::tuple<uint64_t, uint64_t, uint64_t>;
using Boxes = std::vector<std::array<float, 4>>;

nb::handle bad_image_class;

// A recipe, with the Python function that decodes what the kernel cannot.
struct Renderer {
  Recipe recipe;
  nb::object decode;
};

// Make and destroy it with the GIL, and use it without.
class PythonHost : public Host {
 public:
  explicit PythonHost(const Renderer& renderer) : renderer_(renderer) {}

  RgbImage decode(Bytes file, int64_t max_pixels) override {
    return with_gil([&] {
      try {
        pixels_ = Rgb();
        pixels_ = nb::cast<Rgb>(call_python(renderer_.decode, to_python(file), max_pixels));
      } catch (const nb::python_error& error) {
        if (error.matches(bad_image_class)) throw BadImage(nb::str(error.value()).c_str());
        throw;
      }
      return RgbImage{pixels_.data(),
                      {static_cast<int>(pixels_.shape(0)), static_cast<int>(pixels_.shape(1))}};
    });
  }

 private:
  const Renderer& renderer_;
  Rgb pixels_;
};

// The first image of a (rows, height, width, 3) array.
Output first_row(const Array& images, size_t rows) {
  if (images.ndim() != 4 || images.shape(0) < rows || images.shape(3) != 3) {
    throw nb::value_error("the output must have a row of (height, width, 3) for each image");
  }
  const nb::dlpack::dtype half{static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
  DType dtype = DType::kFloat32;
  if (images.dtype() == half) {
    dtype = DType::kFloat16;
  } else if (images.dtype() == nb::dtype<uint8_t>()) {
    dtype = DType::kUint8;
  } else if (images.dtype() != nb::dtype<float>()) {
    throw nb::type_error("the output must be float32, float16 or uint8");
  }
  return {images.data(), dtype, static_cast<int>(images.shape(1)),
          static_cast<int>(images.shape(2))};
}

ExampleKey to_key(Key key) { return {std::get<0>(key), std::get<1>(key), std::get<2>(key)}; }

std::vector<Box> to_boxes(const Boxes& given) {
  std::vector<Box> boxes;
  for (const auto& box : given) {
    if (!std::all_of(box.begin(), box.end(), [](float edge) { return edge >= 0 && edge <= 1; })) {
      throw nb::value_error("boxes must lie within [0, 1]");
    }
    boxes.push_back({box[0], box[1], box[2], box[3]});
  }
  return boxes;
}

nb::list describe(const Operations& operations) {
  nb::list described;
  for (const Operation& operation : operations) {
    const auto first = operation.args.begin();
    const std::vector<double> arguments(first, first + operation.info().arguments);
    described.append(nb::make_tuple(operation.info().name, nb::tuple(nb::cast(arguments))));
  }
  return described;
}

nb::list draw(const Renderer& self, Key key, int height, int width, const Boxes& boxes) {
  if (height < 1 || width < 1) throw nb::value_error("the image is empty");
  return describe(
      draw_operations(self.recipe.steps, to_key(key), {height, width}, to_boxes(boxes)));
}

nb::list render_file(const Renderer& self, Key key, const nb::bytes& file, const Array& out,
                     const Boxes& given_boxes, const nb::bytes& seek_index) {
  const std::vector<Box> boxes = to_boxes(given_boxes);
  const EncodedImage image{view(file), view(seek_index), boxes};
  const Output output = first_row(out, 1);
  PythonHost host(self);
  return describe(
      without_gil([&] { return render(self.recipe, to_key(key), image, output, host); }));
}

nb::tuple render_records(const Renderer& self, const ExampleParser& parser, uint64_t seed,
                         const std::vector<const Record*>& records, const Array& images,
                         const Column<int32_t>& labels, const Column<int64_t>& ids) {
  if (std::min(labels.shape(0), ids.shape(0)) < records.size()) {
    throw nb::value_error("the arrays have fewer rows than there are records");
  }
  Output output = first_row(images, records.size());
  const size_t row_bytes = size_t{3} * output.height * output.width * images.itemsize();
  std::vector<std::tuple<size_t, Flaw>> flaws;
  BoxCounts boxes;
  PythonHost host(self);
  without_gil([&] {
    for (size_t row = 0; row < records.size(); ++row) {
      output.data = static_cast<uint8_t*>(images.data()) + row * row_bytes;
      ids(row) = records[row]->id;
      try {
        const Processed done = preprocess(parser, self.recipe, seed, *records[row], output, host);
        labels(row) = done.label;
        boxes.repaired += done.box_counts.repaired;
        boxes.dropped += done.box_counts.dropped;
      } catch (const Flaw& flaw) {
        flaws.emplace_back(row, flaw);
      }
    }
  });
  return nb::make_tuple(flaws, boxes.repaired, boxes.dropped);
}

nb::object parse_record(const ExampleParser& parser, const Record& record) try {
  const ImageExample example = parser.parse(record);
  Boxes boxes;
  for (const Box& box : example.boxes) boxes.push_back({box.ymin, box.xmin, box.ymax, box.xmax});
  return nb::make_tuple(to_python(example.image), example.label, boxes,
                        to_python(example.seek_index), example.box_counts.repaired,
                        example.box_counts.dropped);
} catch (const Flaw& flaw) {
  return nb::cast(flaw);
}

void bind_parser(nb::module_& module) {
  nb::class_<Flaw> flaw(module, "Flaw");
  flaw.def_ro("kind", &Flaw::kind).def_ro("detail", &Flaw::detail);
  nb::enum_<Flaw::Kind>(module, "FlawKind")
      .value("DAMAGED", Flaw::kDamaged)
      .value("MALFORMED", Flaw::kMalformed)
      .value("NO_IMAGE", Flaw::kNoImage)
      .value("NO_LABEL", Flaw::kNoLabel)
      .value("LABEL_OUT_OF_RANGE", Flaw::kLabelOutOfRange)
      .value("BAD_IMAGE", Flaw::kBadImage);

  using Names = std::vector<std::string>;
  nb::class_<ExampleParser>(module, "ExampleParser")
      .def(
          "__init__",
          [](ExampleParser* self, Names image, Names label, std::string seek_index, int64_t lowest,
             int64_t highest, int64_t offset) {
            new (self) ExampleParser{{image, label, seek_index}, lowest, highest, offset};
          },
          "image_keys"_a, "label_keys"_a, "seek_index_key"_a, "lowest_label"_a, "highest_label"_a,
          "label_offset"_a)
      .def("parse", parse_record, "record"_a);
}

}  // namespace

void bind_recipes(nb::module_& module) {
  bad_image_class = nb::exception<BadImage>(module, "BadImage", PyExc_ValueError);
  module.attr("SIMD") = kSimdNames[static_cast<int>(simd())];
  module.def("check_pixel_limit", check_pixel_limit, "height"_a, "width"_a, "limit"_a);
  bind_parser(module);

  nb::class_<Step>(module, "Step");
  module.def("make_step", make_step, "name"_a, "values"_a, "children"_a, "stream"_a,
             "skipped_words"_a);

  nb::class_<Renderer>(module, "Renderer")
      .def(
          "__init__",
          [](Renderer* self, std::vector<Step> steps, bool fast_dct, bool scaled_decode,
             int64_t max_image_pixels, nb::object decode) {
            new (self) Renderer{{steps, fast_dct, scaled_decode, max_image_pixels}, decode};
          },
          "steps"_a, nb::kw_only(), "fast_dct"_a, "scaled_decode"_a, "max_image_pixels"_a,
          "decode"_a)
      .def("draw", draw, "key"_a, "height"_a, "width"_a, "boxes"_a)
      .def("render", render_file, "key"_a, "file"_a, "out"_a.noconvert(), "boxes"_a, "seek_index"_a)
      .def("render_records", render_records, "parser"_a, "seed"_a, "records"_a,
           "images"_a.noconvert(), "labels"_a.noconvert(), "ids"_a.noconvert());
}

}  // namespace ii
