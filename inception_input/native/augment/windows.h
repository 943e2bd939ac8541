// Samplers of crops, sizes and erased boxes, with torchvision's and timm's arithmetic.
#pragma once

#include "augment/step.h"

namespace ii {

// RandomResizedCrop's crop. The values are the least and most area and aspect ratio.
void draw_scaled_crop(const Step& step, Random& random, Drawing& drawing);

// The values are the height, the width, and the Padding and fill for an image that is smaller.
void draw_center_crop(const Step& step, Random& random, Drawing& drawing);

// The values are the same, and then whether a smaller image is padded at all.
void draw_random_crop(const Step& step, Random& random, Drawing& drawing);

// The values are the shorter side, the limit on the longer side, and the Filter. 0 leaves one open.
void draw_resize_shorter(const Step& step, Random& random, Drawing& drawing);

// The values are a height, a width, 0 to cover that box or 1 to fit into it, and the Filter.
void draw_resize_keep_ratio(const Step& step, Random& random, Drawing& drawing);

// The values are the least and most area, aspect ratio and count of boxes, the Erasure, three means
// and three deviations.
void draw_erasing(const Step& step, Random& random, Drawing& drawing);

}  // namespace ii
