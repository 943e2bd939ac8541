// Samplers of affine operations. The first three values of each are an amount, the Filter and the
// fill. A centre is three values: whether one is given, and its x and y.
#pragma once

#include "augment/step.h"

namespace ii {

// Pillow's rotation by the amount in degrees. Then come whether to expand the image, and a centre.
void draw_rotation(const Step& step, Random& random, Drawing& drawing);

// A shear about the top left corner. Then comes the axis: 0 across, or 1 down.
void draw_shear(const Step& step, Random& random, Drawing& drawing);

// A shift. Then come the axis, whether the amount is a share of the side, and whether to truncate.
void draw_shift(const Step& step, Random& random, Drawing& drawing);

// RandomAffine, whose amount is its angle. Then come the most shift across and down, the least and
// most scale, shear across and shear down, and a centre.
void draw_affine(const Step& step, Random& random, Drawing& drawing);

}  // namespace ii
