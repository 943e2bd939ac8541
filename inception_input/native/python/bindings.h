// What the binding files share. Only this folder includes Python's headers.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/bytes.h"
#include "python/gil.h"

namespace ii {

namespace nb = nanobind;
using namespace nb::literals;

inline Bytes view(const nb::bytes& bytes) {
  return {static_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

inline nb::bytes to_python(Bytes bytes) { return nb::bytes(bytes.data(), bytes.size()); }

void bind_records(nb::module_& module);
void bind_examples(nb::module_& module);
void bind_jpeg(nb::module_& module);
void bind_recipes(nb::module_& module);
void bind_mixing(nb::module_& module);
void bind_recorded(nb::module_& module);
void bind_cache(nb::module_& module);

}  // namespace ii
