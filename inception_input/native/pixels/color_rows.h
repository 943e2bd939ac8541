// Pillow's colour operations that mix a pixel's channels, or blend it with a base.
#pragma once

#include "base/image.h"
#include "base/isa.h"

namespace ii {

II_FOR_EACH_ISA(
    // Brightness is a blend with 0, and contrast one with the mean grey.
    void blend_with_level(Pixels in, int level, float factor, Canvas out);
    // A factor of 0 gives the grey image.
    void blend_with_grey(Pixels in, float factor, Canvas out); uint64_t sum_of_grey(Pixels in);
    // Converts to Pillow's 8-bit HSV, adds `shift` to the hue, and converts back.
    // `tables` has 256 new levels for each channel.
    void look_up_levels(Pixels in, const uint8_t* const* tables, Canvas out);
    void shift_hue(Pixels in, int shift, Canvas out);)

}  // namespace ii
