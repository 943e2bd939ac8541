// The extension module. inception_input/_native.pyi documents it.
#include "python/bindings.h"

NB_MODULE(_native, module) {
  nanobind::set_leak_warnings(false);  // Daemon threads may still hold records at exit.
  ii::bind_records(module);
  ii::bind_examples(module);
  ii::bind_jpeg(module);
  ii::bind_recipes(module);
  ii::bind_mixing(module);
  ii::bind_recorded(module);
  ii::bind_cache(module);
}
