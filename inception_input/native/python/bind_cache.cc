#include "cache/decoded_cache.h"
#include "python/bindings.h"

namespace ii {

void bind_cache(nb::module_& module) {
  nb::class_<BlobFolder>(module, "BlobFolder")
      .def(
          "__init__",
          [](BlobFolder* self, const nb::bytes& folder, uint64_t budget) {
            new (self) BlobFolder(std::string(as_text(view(folder))), budget);
          },
          "folder"_a, "budget"_a)
      .def("path_of",
           [](const BlobFolder& self, const std::string& name) {
             const std::string path = self.path_of(name);
             return nb::bytes(path.data(), path.size());
           })
      .def("reserve",
           [](BlobFolder& self, const std::string& name, uint64_t size) {
             auto [file, refusal] = without_gil([&] { return self.reserve(name, size); });
             return file ? file.release() : -refusal;
           })
      .def("finish",
           [](BlobFolder& self, const std::string& name, int descriptor, bool keep) {
             return without_gil([&] { return self.finish(name, OpenFile(descriptor), keep); });
           })
      .def("discard", [](BlobFolder& self, const std::string& name) {
        without_gil([&] { self.discard(name); });
      });
  module.attr("OVER_BUDGET") = BlobFolder::kOverBudget;

  nb::class_<DecodedCache>(module, "DecodedCache", nb::is_weak_referenceable())
      .def(
          "__init__",
          [](DecodedCache* self, uint64_t budget, const nb::bytes& folder,
             const nb::bytes& decoder) {
            new (self) DecodedCache(budget, std::string(as_text(view(folder))), view(decoder));
          },
          "budget"_a, "folder"_a, "decoder"_a)
      .def_prop_ro("hits", &DecodedCache::hits)
      .def_prop_ro("misses", &DecodedCache::misses)
      .def_prop_ro("refusal", &DecodedCache::refusal);
}

}  // namespace ii
