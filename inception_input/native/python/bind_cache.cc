#include "cache/blob_folder.h"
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
             return without_gil([&] { return self.reserve(name, size).release(); });
           })
      .def("finish",
           [](BlobFolder& self, const std::string& name, int descriptor, bool keep) {
             return without_gil([&] { return self.finish(name, OpenFile(descriptor), keep); });
           })
      .def("discard", [](BlobFolder& self,
                         const std::string& name) { without_gil([&] { self.discard(name); }); })
      .def_prop_ro("error", &BlobFolder::error);
}

}  // namespace ii
