// Pillow's operations that give each level of a channel a new one.
#pragma once

#include <array>

#include "base/image.h"

namespace ii {

using Levels = std::array<std::array<uint8_t, 256>, 3>;

Levels solarize_levels(double threshold);  // A threshold of 0 inverts.
Levels solarize_add_levels(int added);
Levels posterize_levels(int bits);
Levels autocontrast_levels(Pixels image);
Levels equalize_levels(Pixels image);

void apply_levels(Pixels in, const Levels& levels, Canvas out);

}  // namespace ii
