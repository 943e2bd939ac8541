#include "python/bind_label_maps.h"

#include "render/label_map.h"

namespace ii {
namespace {

using Values = nb::ndarray<nb::ro, nb::ndim<2>, nb::device::cpu>;
template <typename Label>
using Labels = nb::ndarray<Label, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

template <typename Array>
Size size_of(const Array& array) {
  return {static_cast<int>(array.shape(0)), static_cast<int>(array.shape(1))};
}

template <typename Label>
void replay_on(const Drawn& self, const Values& values, int32_t fill, const Labels<Label>& out) {
  const auto type = values.dtype();
  if (type != nb::dtype<uint8_t>() && type != nb::dtype<uint16_t>() && type != nb::dtype<int32_t>())
    throw nb::type_error("a label map must be uint8, uint16 or int32");
  if (!values.size()) throw nb::value_error("the label map is empty");
  const int bytes = static_cast<int>(values.itemsize());
  const LabelMap map{static_cast<const uint8_t*>(values.data()), size_of(values), bytes,
                     values.stride(0) * bytes, values.stride(1) * bytes};
  without_gil([&] { replay(self.operations, map, fill, out.data(), size_of(out)); });
}

bool read_png_labels(const nb::bytes& file, nb::handle inflate, const Labels<uint8_t>& out) {
  const std::optional<PngHeader> header = parse_png_header(view(file), true);
  const Size size = size_of(out);
  if (!header || header->channels != 1 || header->size.height != size.height ||
      header->size.width != size.width) {
    return false;
  }
  std::vector<uint8_t> stream;
  for (const Bytes piece : header->data) stream.insert(stream.end(), piece.begin(), piece.end());
  const size_t length = header->row_bytes() * size.height;
  const auto rows = nb::cast<nb::bytes>(call_python(inflate, to_python(stream), length, true));
  return rows.size() == length &&
         without_gil([&, all = view(rows)] { return unfilter_labels(*header, all, out.data()); });
}

}  // namespace

void bind_label_maps(nb::module_& module) {
  module.def("read_png_labels", read_png_labels, "file"_a, "inflate"_a, "out"_a.noconvert());
  nb::class_<Drawn>(module, "Drawn")
      .def("replay", replay_on<int32_t>, "values"_a.noconvert(), "fill"_a, "out"_a.noconvert())
      .def("replay", replay_on<int64_t>, "values"_a.noconvert(), "fill"_a, "out"_a.noconvert());
}

}  // namespace ii
