// What is done to images that lie in a batch: storing, erasing, Mixup and CutMix.
#pragma once

#include "base/image.h"

namespace ii {

size_t bytes_of(Output image);

// `in` has the output's size. An output of one channel gets the red one.
void store_pixels(Pixels in, const Scaling& scaling, Output out);

// Copies an image to one of the same size and type whose channels come first.
void move_channels_first(Output in, Output out);

// Each value is its channel's mean plus its deviation times a normal number.
struct Noise {
  const double *means, *deviations;
  uint64_t seed;
  bool is_one_color;  // Whether the whole box shares one number for each channel.
};

void erase(Output image, Window box, const Noise& noise);

// Each image keeps `share` of itself, and takes the rest from the other.
void mix_images(Output first, Output second, double share);

void swap_boxes(Output first, Output second, Window box);

}  // namespace ii
