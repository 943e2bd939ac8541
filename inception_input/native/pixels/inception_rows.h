// The per-pixel work: resize, flip, colour distortion and scaling, straight into a batch's row.
//
// inception_rows.cc is compiled once for each instruction set. This header and that file use no
// library templates, or the linker could give the portable code a copy that was compiled for AVX2.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ii {

// Rows of four-byte pixels: red, green, blue and a spare.
struct Pixels {
  static constexpr size_t kSlack = 128;  // Readable bytes that must follow the last row.
  const uint8_t* data;
  size_t stride;
  int height, width;
};

enum class DType { kFloat32, kFloat16, kUint8 };

// A contiguous (size, size, 3) array.
struct Output {
  void* data;
  DType dtype;
  int size;
};

// Rows are padded to a multiple of this many pixels.
constexpr int kGroup = 16;

// Along one axis, output i is the sum over t < count of
// weight[t * padded + i] * input[index[t * padded + i]].
struct Taps {
  int count;
  const int32_t* index;
  const float* weight;
};

struct Colors {
  const char* order;
  float brightness, saturation, hue, contrast;
};

struct PixelJob {
  Pixels input;
  Output output;
  int padded;
  Taps across, down;
  Colors colors;
  // Working memory, in rows of 3 * padded values.
  float* resized_rows;  // down.count of them.
  float *row, *line;    // One each.
  int16_t* image;       // output.size of them, if there is a contrast step.
};

namespace portable {
void run_pixel_job(const PixelJob& job);
}
namespace avx2 {
void run_pixel_job(const PixelJob& job);
}
namespace avx512 {
void run_pixel_job(const PixelJob& job);
}

}  // namespace ii
