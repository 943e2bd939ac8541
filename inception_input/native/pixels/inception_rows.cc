// Works a row at a time. A row is three planes of `padded` floats: red, green, blue.
#include "pixels/inception_rows.h"

#include "pixels/lanes.h"

namespace ii::II_ISA {
namespace {

struct Rgb {
  Floats r, g, b;
};

inline Rgb load(const float* row, int padded, int x) {
  return {at(row + x), at(row + padded + x), at(row + 2 * padded + x)};
}

inline void store(float* row, int padded, int x, Rgb color) {
  at(row + x) = color.r;
  at(row + padded + x) = color.g;
  at(row + 2 * padded + x) = color.b;
}

// One pixel for each lane. The indices rise or fall, and span kVectors vectors, or any if it is 0.
template <int kVectors>
inline Ints fetch(const uint8_t* row, const int32_t* index) {
  if constexpr (kVectors == 0) return gather(row, at(index));
  const int32_t first = index[0] < index[kLanes - 1] ? index[0] : index[kLanes - 1];
  return pick<kVectors>(row + 4 * static_cast<size_t>(first), at(index) - first);
}

// A count of 0 stands for one that is known only at run time.
template <int kCount, int kVectors>
void resize_across(const uint8_t* input, const Taps taps, int padded, float* out) {
  const int count = kCount ? kCount : taps.count;
  for (int x = 0; x < padded; x += kLanes) {
    Rgb sum{};
    for (int tap = 0; tap < count; ++tap) {
      const Ints pixel = fetch<kVectors>(input, taps.index + tap * padded + x);
      const Floats weight = at(taps.weight + tap * padded + x);
      // Each channel is left at its place in the word. The powers of two come out below.
      sum.r += weight * __builtin_convertvector(pixel & 0xFF, Floats);
      sum.g += weight * __builtin_convertvector(pixel & 0xFF00, Floats);
      sum.b += weight * __builtin_convertvector(pixel & 0xFF0000, Floats);
    }
    constexpr float kUnit = 1.0f / 255;
    store(out, padded, x, {sum.r * kUnit, sum.g * (kUnit / 0x100), sum.b * (kUnit / 0x10000)});
  }
}

using ResizeAcross = void (*)(const uint8_t*, Taps, int, float*);

template <int kVectors>
ResizeAcross choose_by_count(int count) {
  switch (count) {
    case 1: return resize_across<1, kVectors>;
    case 2: return resize_across<2, kVectors>;
    case 3: return resize_across<3, kVectors>;
    case 4: return resize_across<4, kVectors>;
    default: return resize_across<0, kVectors>;
  }
}

ResizeAcross choose_resize_across(const Taps& taps, int padded) {
  int reach = kLanes == 4 ? 2 * kLanes : 0;  // The portable path has no use for it.
  for (int x = 0; x < taps.count * padded; x += kLanes) {
    const int span = __builtin_abs(taps.index[x + kLanes - 1] - taps.index[x]);
    reach = span > reach ? span : reach;
  }
  if (reach >= 2 * kLanes) return choose_by_count<0>(taps.count);
  return reach >= kLanes ? choose_by_count<2>(taps.count) : choose_by_count<1>(taps.count);
}

template <int kCount, bool kAdd>
void blend(const float* const* rows, const float* weights, int size, float* out) {
  const float* from[kCount];
  Floats weight[kCount];
  for (int n = 0; n < kCount; ++n) {
    from[n] = rows[n];
    weight[n] = all(weights[n]);
  }
  for (int x = 0; x < size; x += kLanes) {
    Floats sum = weight[0] * at(from[0] + x);
    for (int n = 1; n < kCount; ++n) sum += weight[n] * at(from[n] + x);
    at(out + x) = kAdd ? at(out + x) + sum : sum;
  }
}

// Yields the resized rows from the top down. Each input row is resized across once, into a ring.
class Resizer {
 public:
  explicit Resizer(const PixelJob& job)
      : job_(job), across_(choose_resize_across(job.across, job.padded)) {}

  void write_row(int y, float* out) {
    using Blend = void (*)(const float* const*, const float*, int, float*);
    static constexpr Blend kBlends[2][4] = {
        {blend<1, false>, blend<2, false>, blend<3, false>, blend<4, false>},
        {blend<1, true>, blend<2, true>, blend<3, true>, blend<4, true>}};
    const Taps& down = job_.down;
    for (int first = 0; first < down.count; first += 4) {
      const float* rows[4];
      float weights[4];
      int count = 0;
      for (; count < 4 && first + count < down.count; ++count) {
        const int tap = (first + count) * job_.padded_height + y;
        rows[count] = input_row(down.index[tap]);
        weights[count] = down.weight[tap];
      }
      kBlends[first > 0][count - 1](rows, weights, 3 * job_.padded, out);
    }
  }

 private:
  const float* input_row(int y) {
    float* row = job_.resized_rows + static_cast<size_t>(y % job_.down.count) * 3 * job_.padded;
    if (y > newest_) {
      across_(job_.input.data + y * job_.input.stride, job_.across, job_.padded, row);
      newest_ = y;
    }
    return row;
  }

  const PixelJob& job_;
  const ResizeAcross across_;
  int newest_ = -1;
};

inline Floats brightest(Rgb c) { return max(max(c.r, c.g), c.b); }
inline Floats darkest(Rgb c) { return min(min(c.r, c.g), c.b); }

// Moves each channel away from the brightest, until the darkest reaches zero.
inline Rgb saturate(Rgb c, float factor) {
  const Floats value = brightest(c);
  const Floats gain = min(all(factor), max(value, all(0)) / max(value - darkest(c), all(1e-30f)));
  return {value - (value - c.r) * gain, value - (value - c.g) * gain, value - (value - c.b) * gain};
}

// Turns the hue by `sixths` of a circle, in [0, 6]. Angles are kept multiplied by the chroma, which
// spares a division. A channel is brightest within one sixth of its own hue, darkest beyond two.
inline Rgb turn_hue(Rgb c, float sixths) {
  const Floats value = brightest(c), low = darkest(c), chroma = value - low;
  const Floats two = chroma + chroma, four = two + two, circle = two + four;
  Floats hue = c.r == value ? c.g - c.b : c.g == value ? two + (c.b - c.r) : four + (c.r - c.g);
  hue += sixths * chroma;
  hue = hue >= circle ? hue - circle : hue;
  const Floats peak = value + chroma;
  const auto channel = [&](Floats offset) {
    const Floats distance = abs(offset);
    return max(low, min(value, peak - min(distance, circle - distance)));
  };
  return {channel(hue), channel(hue - two), channel(hue - four)};
}

template <typename Change>
inline void change_row(float* row, int padded, Change change) {
  for (int x = 0; x < padded; x += kLanes) store(row, padded, x, change(load(row, padded, x)));
}

void distort_row(const ColorChange* step, const ColorChange* end, float* row, int padded) {
  for (; step != end; ++step) {
    const float amount = step->amount;
    if (step->kind == ColorChange::kBrightness) {
      change_row(row, padded, [=](Rgb c) { return Rgb{c.r + amount, c.g + amount, c.b + amount}; });
    } else if (step->kind == ColorChange::kSaturation) {
      change_row(row, padded, [=](Rgb c) { return saturate(c, amount); });
    } else if (step->kind == ColorChange::kHue) {
      const float sixths = 6 * (amount - __builtin_floorf(amount));
      change_row(row, padded, [=](Rgb c) { return turn_hue(c, sixths); });
    }
  }
}

// Between the two passes the image is kept in 16-bit fixed point, so that it fits the L2 cache.
// No value can reach 4 in size, and the steps are a 32nd of a level.
constexpr float kFixedOne = 8192;

void keep_row(const float* row, int size, int padded, int16_t* kept, int64_t* sums) {
  for (int channel = 0; channel < 3; ++channel, row += padded, kept += padded) {
    Ints lanes{};
    for (int x = 0; x < padded; x += kLanes) {
      // The offset makes truncation round to nearest.
      const Ints fixed = __builtin_convertvector(at(row + x) * kFixedOne + 32768.5f, Ints) - 32768;
      at(kept + x) = narrow(fixed);
      lanes += fixed;
    }
    int32_t sum = (size - padded) * kept[size - 1];  // The padding repeats the last pixel.
    for (int lane = 0; lane < kLanes; ++lane) sum += lanes[lane];
    sums[channel] += sum;
  }
}

void restore_row_with_contrast(int16_t* kept, int padded, float factor, const float* means,
                               float* row) {
  for (int channel = 0; channel < 3; ++channel, row += padded, kept += padded) {
    const float scale = factor / kFixedOne, shift = means[channel] * (1 - factor);
    for (int x = 0; x < padded; x += kLanes) {
      at(row + x) = __builtin_convertvector(widen(at(kept + x)), Floats) * scale + shift;
    }
  }
}

// Clips to [0, 1], scales for the output's type and interleaves the planes.
void write_output_row(const PixelJob& job, int y) {
  const float* const row = job.row;
  const int padded = job.padded, count = 3 * job.output.width;
  const bool bytes = job.output.dtype == DType::kUint8;
  const float scale = bytes ? 255.0f : 2.0f, shift = bytes ? 0.5f : -1.0f;
  const auto finish = [=](Floats value) { return min(max(value, all(0)), all(1)) * scale + shift; };
  float* __restrict const line = job.line;
  for (int x = 0; x < padded; x += kLanes) {
    const Rgb c = load(row, padded, x);
    interleave(finish(c.r), finish(c.g), finish(c.b), line + 3 * x);
  }
  const size_t start = static_cast<size_t>(y) * count;
  if (bytes) {
    uint8_t* __restrict const out = static_cast<uint8_t*>(job.output.data) + start;
    for (int n = 0; n < count; ++n) out[n] = static_cast<uint8_t>(static_cast<int32_t>(line[n]));
  } else if (job.output.dtype == DType::kFloat16) {
    // Converted in place, where the last vector has room to overshoot.
    for (int n = 0; n < count; n += kLanes) store_halves(at(line + n), line + n / 2);
    stream_out(line, size_t{2} * count, static_cast<uint16_t*>(job.output.data) + start);
  } else {
    stream_out(line, size_t{4} * count, static_cast<float*>(job.output.data) + start);
  }
}

}  // namespace

void run_pixel_job(const PixelJob& job) {
  const int height = job.output.height, width = job.output.width, padded = job.padded;
  const ColorChange *const first = job.first_color, *const end = job.end_color;
  const ColorChange* contrast = first;
  while (contrast != end && contrast->kind != ColorChange::kContrast) ++contrast;
  const auto kept_row = [&](int y) { return job.image + static_cast<size_t>(y) * 3 * padded; };

  // Contrast needs the mean of the whole image as it is at that step, and so a second pass.
  Resizer resizer(job);
  int64_t sums[3] = {};
  for (int y = 0; y < height; ++y) {
    resizer.write_row(y, job.row);
    distort_row(first, contrast, job.row, padded);
    if (contrast == end) {
      write_output_row(job, y);
    } else {
      keep_row(job.row, width, padded, kept_row(y), sums);
    }
  }
  float means[3];
  for (int n = 0; n < 3; ++n) means[n] = static_cast<float>(sums[n]) / kFixedOne / height / width;
  for (int y = 0; contrast != end && y < height; ++y) {
    restore_row_with_contrast(kept_row(y), padded, contrast->amount, means, job.row);
    distort_row(contrast + 1, end, job.row, padded);
    write_output_row(job, y);
  }
  end_streaming();
}

}  // namespace ii::II_ISA
