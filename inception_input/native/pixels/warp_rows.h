// Pillow's affine transform with bilinear or bicubic sampling.
#pragma once

#include "base/image.h"
#include "base/isa.h"

namespace ii {

// `matrix` has Pillow's six coefficients. It must map no pixel further than 2^30 from the origin.
II_FOR_EACH_ISA(void warp(Pixels in, const double* matrix, Filter filter, uint32_t fill,
                          Canvas out);)

}  // namespace ii
