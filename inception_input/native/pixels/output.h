// What is done to images that lie in a batch: storing, erasing, Mixup and CutMix.
#pragma once

#include "base/image.h"

namespace ii {

size_t bytes_of(Output image);

// Fills an output from top to bottom. One of one channel gets the red one.
class RowWriter {
 public:
  static constexpr int kBand = 16;  // So many rows are still in the cache when they are written.

  RowWriter(const Scaling& scaling, Output out, bool is_mirrored)
      : scaling_(scaling), out_(out), is_mirrored_(is_mirrored) {}

  // `rows` has the output's width.
  void write(Pixels rows);

 private:
  const Scaling& scaling_;
  Output out_;
  bool is_mirrored_;
  int done_ = 0;
};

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
