#include <algorithm>

#include "augment/samplers.h"
#include "base/cpu.h"
#include "base/errors.h"
#include "pixels/output.h"
#include "python/arrays.h"
#include "python/bind_label_maps.h"
#include "render/preprocess.h"

namespace ii {
namespace {

using ReadOnlyArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Rgb = nb::ndarray<const uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;
template <typename T>
using Column = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Key = std::tuple<uint64_t, uint64_t, uint64_t>;
using Boxes = std::vector<std::array<float, 4>>;

nb::handle bad_image_class;

// A recipe, with the Python functions that decode what the kernel cannot, and that it calls.
struct Renderer {
  Recipe recipe;
  bool channels_first;
  nb::object decode, inflate, has_plain_chunks, call;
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

  Bytes inflate(Bytes stream, size_t size, bool must_end) override {
    return with_gil([&] {
      char* const data = const_cast<char*>(as_text(stream).data());
      const nb::object lent = nb::steal(PyMemoryView_FromMemory(data, stream.size(), PyBUF_READ));
      if (!lent.is_valid()) throw nb::python_error();
      inflated_.reset();
      inflated_ = call_python(renderer_.inflate, lent, size, must_end);
      return view(nb::cast<nb::bytes>(inflated_));
    });
  }

  bool has_plain_chunks(Bytes file) override {
    return with_gil(
        [&] { return nb::cast<bool>(call_python(renderer_.has_plain_chunks, to_python(file))); });
  }

  Output call(const Operation& call, Output image, Bytes file) override {
    return with_gil([&] {
      // Python gets a copy, which the function may change or keep.
      const nb::object bytes = nb::steal(
          PyByteArray_FromStringAndSize(static_cast<const char*>(image.data), bytes_of(image)));
      if (!bytes.is_valid()) throw nb::python_error();
      const uint64_t seed =
          static_cast<uint64_t>(call.args[4]) << 32 | static_cast<uint64_t>(call.args[5]);
      result_ =
          nb::cast<ReadOnlyArray>(call_python(renderer_.call, call.int_arg(0), bytes, image.height,
                                              image.width, seed, to_python(file)));
      const bool is_output = call.args[1];
      const Output result = first_row(result_, 1, is_output && renderer_.channels_first);
      if (!is_output &&
          (result.dtype != DType::kUint8 || result.channels != 3 || !bytes_of(result))) {
        throw nb::value_error("a call must give an image of bytes with three channels");
      }
      return result;
    });
  }

 private:
  const Renderer& renderer_;
  Rgb pixels_;
  nb::object inflated_;
  ReadOnlyArray result_;
};

// The first row of each view's array.
std::vector<Output> first_rows(const Renderer& self, const std::vector<Array>& views, size_t rows) {
  if (views.size() != self.recipe.views.size())
    throw nb::value_error("give an array for each view");
  std::vector<Output> outputs;
  for (const Array& images : views) outputs.push_back(first_row(images, rows, self.channels_first));
  return outputs;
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

nb::tuple draw(const std::vector<Step>& steps, Key key, int height, int width,
               const Boxes& given_boxes) {
  if (height < 1 || width < 1) throw nb::value_error("the image is empty");
  const std::vector<Box> boxes = to_boxes(given_boxes);
  const Drawing drawing = draw_steps(steps, {to_key(key), boxes, {height, width}, {}});
  return nb::make_tuple(describe(drawing.operations),
                        nb::make_tuple(drawing.size.height, drawing.size.width));
}

nb::list render_file(const Renderer& self, Key key, const nb::bytes& file,
                     const std::vector<Array>& views, const Boxes& given_boxes,
                     const nb::bytes& seek_index) {
  const std::vector<Box> boxes = to_boxes(given_boxes);
  const EncodedImage image{view(file), view(seek_index), boxes};
  const std::vector<Output> outputs =
      views.empty() ? std::vector<Output>() : first_rows(self, views, 1);
  PythonHost host(self);
  nb::list described;
  for (const auto& [operations, source, result] :
       without_gil([&] { return render(self.recipe, to_key(key), image, outputs, host); })) {
    described.append(nb::make_tuple(describe(operations),
                                    nb::make_tuple(source.y, source.x, source.height, source.width),
                                    nb::make_tuple(result.height, result.width, result.channels,
                                                   static_cast<int>(result.dtype))));
  }
  return described;
}

nb::tuple render_records(const Renderer& self, const ExampleParser& parser, uint64_t seed,
                         const std::vector<const Record*>& records, const std::vector<Array>& views,
                         const Column<int32_t>& labels, const Column<int64_t>& ids,
                         bool keeps_drawn) {
  if (std::min(labels.shape(0), ids.shape(0)) < records.size()) {
    throw nb::value_error("the arrays have fewer rows than there are records");
  }
  std::vector<Output> outputs = first_rows(self, views, records.size());
  std::vector<std::tuple<size_t, Flaw>> flaws;
  BoxCounts boxes;
  std::vector<Drawn> drawn(keeps_drawn ? records.size() : 0);
  PythonHost host(self);
  without_gil([&] {
    for (size_t row = 0; row < records.size(); ++row) {
      ids(row) = records[row]->id;
      try {
        Processed done = preprocess(parser, self.recipe, seed, *records[row], outputs, host);
        labels(row) = done.label;
        if (keeps_drawn) drawn[row] = {std::move(done.operations)};
        boxes.repaired += done.box_counts.repaired;
        boxes.dropped += done.box_counts.dropped;
      } catch (const Flaw& flaw) {
        flaws.emplace_back(row, flaw);
      }
      for (Output& output : outputs)
        output.data = static_cast<uint8_t*>(output.data) + bytes_of(output);
    }
  });
  return nb::make_tuple(flaws, std::move(drawn), boxes.repaired, boxes.dropped);
}

void make_view(View* self, std::vector<Step> steps, float multiplier, float divisor,
               std::array<float, 3> mean, std::array<float, 3> deviation, std::string sizer) {
  const Scaling scaling{
      multiplier, divisor, {mean[0], mean[1], mean[2]}, {deviation[0], deviation[1], deviation[2]}};
  new (self) View{std::move(steps), scaling, std::move(sizer)};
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
      .value("BAD_IMAGE", Flaw::kBadImage)
      .value("MISFIT", Flaw::kMisfit);

  using Names = std::vector<std::string>;
  using Classes = std::vector<std::tuple<std::string, int64_t>>;
  nb::class_<ExampleParser>(module, "ExampleParser")
      .def(
          "__init__",
          [](ExampleParser* self, Names image, Names label, std::string seek_index, int64_t lowest,
             int64_t highest, int64_t offset, const Classes& classes, size_t label_length,
             bool allows_unlabelled) {
            new (self) ExampleParser{
                {image, label, seek_index}, lowest, highest, offset, allows_unlabelled};
            for (const auto& [text, number] : classes) self->keys.classes[text] = number;
            self->keys.label_length = label_length;
          },
          "image_keys"_a, "label_keys"_a, "seek_index_key"_a, "lowest_label"_a, "highest_label"_a,
          "label_offset"_a, "classes"_a, "label_length"_a, "allows_unlabelled"_a)
      .def("parse", parse_record, "record"_a);
}

}  // namespace

void bind_recipes(nb::module_& module) {
  bad_image_class = nb::exception<BadImage>(module, "BadImage", PyExc_ValueError);
  nb::exception<Misfit>(module, "Misfit", PyExc_ValueError);
  module.attr("SIMD") = kSimdNames[static_cast<int>(simd())];
  module.def("check_pixel_limit", check_pixel_limit, "height"_a, "width"_a, "limit"_a);
  bind_parser(module);
  bind_label_maps(module);

  nb::class_<Step>(module, "Step");
  module.def("make_step", make_step, "name"_a, "values"_a, "children"_a, "stream"_a,
             "skipped_words"_a);

  module.def("draw", draw, "steps"_a, "key"_a, "height"_a, "width"_a, "boxes"_a);

  nb::class_<View>(module, "View")
      .def("__init__", make_view, "steps"_a, "multiplier"_a, "divisor"_a, "mean"_a, "deviation"_a,
           "sizer"_a);

  nb::class_<Renderer>(module, "Renderer")
      .def(
          "__init__",
          [](Renderer* self, std::vector<View> views, bool fast_dct, bool scaled_decode,
             bool pillow_cmyk, bool apply_exif, int64_t max_image_pixels, bool channels_first,
             std::shared_ptr<DecodedCache> cache, nb::object decode, nb::object inflate,
             nb::object has_plain_chunks, nb::object call) {
            new (self) Renderer{
                {views, fast_dct, scaled_decode, pillow_cmyk, max_image_pixels, apply_exif, cache},
                channels_first,
                decode,
                inflate,
                has_plain_chunks,
                call};
          },
          "views"_a, nb::kw_only(), "fast_dct"_a, "scaled_decode"_a, "pillow_cmyk"_a,
          "apply_exif"_a, "max_image_pixels"_a, "channels_first"_a, "cache"_a.none(), "decode"_a,
          "inflate"_a, "has_plain_chunks"_a, "call"_a)
      .def_prop_ro("decoding_share",
                   [](const Renderer& self) {
                     const Effort& effort = *self.recipe.effort;
                     return effort.decoding / (1.0 + effort.decoding + effort.transforming);
                   })
      .def("render", render_file, "key"_a, "file"_a, "views"_a.noconvert(), "boxes"_a,
           "seek_index"_a)
      .def("render_records", render_records, "parser"_a, "seed"_a, "records"_a,
           "views"_a.noconvert(), "labels"_a.noconvert(), "ids"_a.noconvert(),
           "keeps_drawn"_a = false);
}

}  // namespace ii
