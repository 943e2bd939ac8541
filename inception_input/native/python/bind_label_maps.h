// What was done to one image, which Python holds while it reads the image's label map.
#pragma once

#include "augment/operation.h"
#include "python/bindings.h"

namespace ii {

struct Drawn {
  Operations operations;
};

void bind_label_maps(nb::module_& module);

}  // namespace ii
