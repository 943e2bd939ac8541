// The two Gaussian blurs that recipes use.
#pragma once

#include "base/image.h"

namespace ii {

// torchvision's: a sampled Gaussian with odd numbers of taps, and reflected edges.
void gaussian_blur(Pixels in, double deviation, int taps_across, int taps_down, Canvas out);

// Pillow's: three passes of a box along each axis, with repeated edges.
void box_blur(Pixels in, float deviation, Canvas out);

}  // namespace ii
