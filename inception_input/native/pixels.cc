// Works a row at a time. A row is three planes of `padded` floats: red, green, blue.
#include "lanes.h"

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

// A count of 0 stands for one that is known only at run time.
template <int kCount, int kReach>
void resize_across(const uint8_t* input, const Taps taps, int padded, float* out) {
  const int count = kCount ? kCount : taps.count;
  for (int x = 0; x < padded; x += kLanes) {
    Rgb sum{};
    for (int tap = 0; tap < count; ++tap) {
      const Ints pixel = gather<kReach>(input, taps.index + tap * padded + x);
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

template <int kReach>
ResizeAcross choose_by_count(int count) {
  switch (count) {
    case 1: return resize_across<1, kReach>;
    case 2: return resize_across<2, kReach>;
    case 3: return resize_across<3, kReach>;
    case 4: return resize_across<4, kReach>;
    default: return resize_across<0, kReach>;
  }
}

ResizeAcross choose_resize_across(const Taps& taps) {
  if (kLanes < 8 || taps.reach > 16) return choose_by_count<0>(taps.count);
  return taps.reach > 8 ? choose_by_count<16>(taps.count) : choose_by_count<8>(taps.count);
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
  explicit Resizer(const PixelJob& job) : job_(job), across_(choose_resize_across(job.across)) {}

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
        const int tap = (first + count) * job_.padded + y;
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

// Applies the steps named by the letters in [step, end). `means` serves the contrast step.
void distort_row(const char* step, const char* end, const Colors colors, const float* means,
                 float* row, int padded) {
  for (; step != end; ++step) {
    if (*step == 'B') {
      const float shift = colors.brightness;
      change_row(row, padded, [=](Rgb c) { return Rgb{c.r + shift, c.g + shift, c.b + shift}; });
    } else if (*step == 'S') {
      change_row(row, padded, [=](Rgb c) { return saturate(c, colors.saturation); });
    } else if (*step == 'H') {
      const float sixths = 6 * (colors.hue - __builtin_floorf(colors.hue));
      change_row(row, padded, [=](Rgb c) { return turn_hue(c, sixths); });
    } else if (*step == 'C') {
      const float k = colors.contrast;
      const float r = means[0] * (1 - k), g = means[1] * (1 - k), b = means[2] * (1 - k);
      change_row(row, padded, [=](Rgb c) { return Rgb{c.r * k + r, c.g * k + g, c.b * k + b}; });
    }
  }
}

void add_to_sums(const float* row, int size, int padded, double* sums) {
  Rgb lanes{};
  int x = 0;
  for (; x + kLanes <= size; x += kLanes) {
    const Rgb c = load(row, padded, x);
    lanes = {lanes.r + c.r, lanes.g + c.g, lanes.b + c.b};
  }
  const Floats planes[] = {lanes.r, lanes.g, lanes.b};
  for (int channel = 0; channel < 3; ++channel) {
    float sum = 0;
    for (int lane = 0; lane < kLanes; ++lane) sum += planes[channel][lane];
    for (int rest = x; rest < size; ++rest) sum += row[channel * padded + rest];
    sums[channel] += sum;
  }
}

// Clips to [0, 1], scales for the output's type and interleaves the planes.
void write_output_row(const PixelJob& job, const float* row, int y) {
  const int padded = job.padded, count = 3 * job.output.size;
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
    std::memcpy(static_cast<uint16_t*>(job.output.data) + start, line, size_t{2} * count);
  } else {
    std::memcpy(static_cast<float*>(job.output.data) + start, line, size_t{4} * count);
  }
}

}  // namespace

void run_pixel_job(const PixelJob& job) {
  const int size = job.output.size, padded = job.padded;
  const char* const first = job.colors.order;
  const char* const end = first + std::strlen(first);
  const char* contrast = first;
  while (contrast != end && *contrast != 'C') ++contrast;
  const auto image_row = [&](int y) { return job.image_rows + static_cast<size_t>(y) * 3 * padded; };

  // Contrast needs the mean of the whole image as it is at that step, and so a second pass.
  Resizer resizer(job);
  double sums[3] = {};
  float means[3] = {};
  for (int y = 0; y < size; ++y) {
    float* row = image_row(contrast == end ? 0 : y);
    resizer.write_row(y, row);
    distort_row(first, contrast, job.colors, means, row, padded);
    if (contrast == end) {
      write_output_row(job, row, y);
    } else {
      add_to_sums(row, size, padded, sums);
    }
  }
  if (contrast == end) return;
  for (int n = 0; n < 3; ++n) means[n] = static_cast<float>(sums[n] / size / size);
  for (int y = 0; y < size; ++y) {
    distort_row(contrast, end, job.colors, means, image_row(y), padded);
    write_output_row(job, image_row(y), y);
  }
}

}  // namespace ii::II_ISA
