// What both ways of decoding share: the columns and rows to decode, and getting them into memory.
#pragma once

#include <algorithm>

#include "base/image.h"
#include "base/scratch.h"
#include "jpeg/block_rows.h"
#include "jpeg/header.h"
#include "jpeg/libjpeg_session.h"
#include "jpeg/options.h"

namespace ii {

struct Range {
  int start, stop;
  int size() const { return stop - start; }
};

// Widens a range of pixels to whole MCUs. Subsampled colour is interpolated from its neighbours,
// and by another method in very narrow images, so it needs a margin to come out the same.
inline Range widen(int start, int size, int mcu_size, int image_size, int shrink) {
  const int margin = mcu_size == 8 ? 0 : shrink == 1 ? 4 : mcu_size / 2 * shrink;
  const int first = std::max(0, start * shrink - margin) / mcu_size;
  const int last = ceil_div((start + size) * shrink + margin, mcu_size);
  return {first * mcu_size, std::min(image_size, last * mcu_size)};
}

inline void configure(jpeg_decompress_struct& info, const DecodeOptions& options) {
  info.out_color_space = info.num_components == 4 ? JCS_CMYK : JCS_EXT_RGBX;
  info.dct_method = options.fast_dct ? JDCT_IFAST : JDCT_ISLOW;
  info.scale_num = 1;
  info.scale_denom = options.shrink;
}

// libjpeg-turbo writes aligned rows past the cache, though we read them right away. So no row
// starts on a vector's boundary.
constexpr size_t kMisalignment = 4;

// It is an odd number of cache lines, so that a column of pixels spreads over the whole cache.
inline size_t row_stride(const jpeg_decompress_struct& info) {
  return size_t{64} * kBlockGroup * ceil_div(info.output_width, 16 * kBlockGroup) + 64;
}

// The calling thread's room for `count` rows.
inline uint8_t* reserve_rows(size_t stride, int count) {
  thread_local Scratch<uint8_t> scratch;
  return scratch.reserve(kMisalignment + stride * count + Pixels::kSlack);
}

// Reads the next `count` rows.
inline uint8_t* read_rows(jpeg_decompress_struct& info, int count) {
  const size_t stride = row_stride(info);
  uint8_t* const pixels = reserve_rows(stride, count) + kMisalignment;
  for (int done = 0; done < count;) {
    JSAMPROW rows[16];
    const int wanted = std::min(16, count - done);
    for (int n = 0; n < wanted; ++n) rows[n] = pixels + (done + n) * stride;
    const int got = static_cast<int>(jpeg_read_scanlines(&info, rows, wanted));
    if (got == 0) return nullptr;
    done += got;
  }
  return pixels;
}

}  // namespace ii
