#include "python/bindings.h"
#include "records/example.h"

namespace ii {
namespace {

// Each entry as (key, kind, values).
nb::list parse_example(const nb::bytes& payload) {
  nb::list result;
  for (const Entry& entry : parse_entries(view(payload))) {
    const Feature feature = parse_feature(entry.feature);
    nb::list values;
    for (const Bytes value : feature.bytes) values.append(to_python(value));
    for (const float value : feature.floats) values.append(value);
    for (const int64_t value : feature.ints) values.append(value);
    const nb::bytes key(entry.key.data(), entry.key.size());
    result.append(nb::make_tuple(key, static_cast<int>(feature.kind), values));
  }
  return result;
}

nb::tuple parse_for_python(const nb::bytes& payload, const Keys& keys) {
  const ImageExample example = parse_image_example(view(payload), keys);
  return nb::make_tuple(example.has_image ? nb::object(to_python(example.image)) : nb::none(),
                        example.has_label ? nb::cast(example.label) : nb::none(), example.boxes,
                        to_python(example.seek_index), example.box_counts.repaired,
                        example.box_counts.dropped);
}

}  // namespace

void bind_examples(nb::module_& module) {
  nb::exception<MalformedExample>(module, "MalformedExample", PyExc_ValueError);
  using Names = std::vector<std::string>;
  nb::class_<Keys>(module, "Keys")
      .def(nb::init<Names, Names, std::string>(), "image"_a, "label"_a, "seek_index"_a)
      .def_ro("image", &Keys::image)
      .def_ro("label", &Keys::label);
  module.def("parse_example", parse_example, "payload"_a);
  module.def("parse_image_example", parse_for_python, "payload"_a, "keys"_a);
}

}  // namespace ii
