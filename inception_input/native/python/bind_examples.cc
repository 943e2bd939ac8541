#include "python/bindings.h"
#include "records/example.h"
#include "records/record.h"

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

nb::list feature_names(const Record& record) {
  nb::list names;
  for (const Entry& entry : parse_entries(record.payload))
    names.append(nb::bytes(entry.key.data(), entry.key.size()));
  return names;
}

}  // namespace

void bind_examples(nb::module_& module) {
  nb::exception<MalformedExample>(module, "MalformedExample", PyExc_ValueError);
  module.def("parse_example", parse_example, "payload"_a);
  module.def("feature_names", feature_names, "record"_a);
}

}  // namespace ii
