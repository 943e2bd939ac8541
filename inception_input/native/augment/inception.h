// The samplers of Inception's recipe.
#pragma once

#include "augment/step.h"

namespace ii {

// The values are the least and most area, the least and most aspect ratio, and the share of a box
// to cover. On stream 0, the crop is the very one that TensorFlow's
// stateless_sample_distorted_bounding_box gives for the seed [seed * 2^32 + epoch, id].
void draw_inception_crop(const Step& step, Random& random, Drawing& drawing);

// The value is the share of each side that is kept.
void draw_central_crop(const Step& step, Random& random, Drawing& drawing);

// Each child is one order of the colour operations, whose amounts are drawn here.
void draw_inception_color(const Step& step, Random& random, Drawing& drawing);

}  // namespace ii
