#include "pixels/color_rows.h"

#include "pixels/pixel_lanes.h"

namespace ii::II_ISA {
namespace {

inline Ints grey(Words pixels) {
  // Green's weight is 38470, which a signed half cannot hold, so it is used twice at 19235.
  const Words red_blue = pixels & 0xFF00FF, green = pixels >> 8 & 255;
  const Words sum = multiply_pairs(red_blue, Words{} + (19595 | 7471 << 16)) +
                    2 * multiply_pairs(green, Words{} + 19235);
  return (Ints)((sum + 32768) >> 16);
}

// Pillow mixes float32 and float64 here, and each rounding shows in some colour. The tests try all.
inline Words with_shifted_hue(Words pixels, int shift) {
  const Ints red = channel(pixels, 0), green = channel(pixels, 1), blue = channel(pixels, 2);
  const Ints value = max(max(red, green), blue), spread = value - min(min(red, green), blue);
  const Floats divisor = to_floats(max(spread, Ints{} + 1));
  const Ints is_red = red == value, is_green = green == value;
  const Ints sector = is_red ? 0 : is_green ? 2 : 4;
  const Floats before = to_floats(value - (is_red ? blue : is_green ? red : green)) / divisor;
  const Floats after = to_floats(value - (is_red ? green : is_green ? blue : red)) / divisor;
  const Floats sixths = to_floats(to_doubles(sector) + to_doubles(before) - to_doubles(after));
  const Doubles turns = to_doubles(sixths) / 6 + 1;
  const Floats turn = to_floats(turns - to_doubles(to_ints(turns)));
  const Ints hue = (to_ints(to_doubles(turn) * 255) + shift) & 255;
  const Ints saturation =
      to_ints(to_doubles(to_floats(spread) / to_floats(max(value, Ints{} + 1))) * 255);

  const Ints new_sector = (6 * hue + 1) * 257 >> 16;  // 6 * hue / 255.
  const Floats fraction = divide(to_floats(6 * hue - 255 * new_sector), 255, 1.0f / 255);
  const Floats share = divide(to_floats(saturation), 255, 1.0f / 255);
  const auto lowered = [&](Doubles by) { return to_ints(to_doubles(value) * (1 - by) + 0.5); };
  const Ints lowest = lowered(to_doubles(share)), falling = lowered(to_doubles(share * fraction));
  const Ints rising = lowered(to_doubles(share) * (1 - to_doubles(fraction)));
  // Each channel goes through the same six phases, two sectors after the one before.
  return from_channels([&](int n) {
    Ints phase = new_sector - 2 * n;
    phase = phase < 0 ? phase + 6 : phase;
    return phase == 1 ? falling : phase == 4 ? rising : (phase >> 1) == 1 ? lowest : value;
  });
}

}  // namespace

void blend_with_level(Pixels in, int level, float factor, Canvas out) {
  map_pixels(in, out, [=](Words pixels) {
    return from_channels([=](int n) { return blend(Ints{} + level, channel(pixels, n), factor); });
  });
}

void blend_with_grey(Pixels in, float factor, Canvas out) {
  map_pixels(in, out, [=](Words pixels) {
    const Ints base = grey(pixels);
    return from_channels([=](int n) { return blend(base, channel(pixels, n), factor); });
  });
}

uint64_t sum_of_grey(Pixels in) {
  constexpr int kStretch = 1 << 20;  // The lanes cannot overflow within so many pixels.
  uint64_t total = 0;
  for (int y = 0; y < in.height; ++y) {
    for (int start = 0; start < in.width; start += kStretch) {
      Ints sums{};
      for (int x = start; x < in.width && x < start + kStretch; x += kLanes) {
        sums += grey(load(pixel(in, y, x))) & (lane_numbers() < in.width - x);
      }
      for (int lane = 0; lane < kLanes; ++lane) total += sums[lane];
    }
  }
  return total;
}

void look_up_levels(Pixels in, const uint8_t* const* tables, Canvas out) {
#if II_LANES == 16
  __m512i quarters[3][4];
  for (int n = 0; n < 3; ++n) std::memcpy(quarters[n], tables[n], 256);
  map_pixels(in, out, [&](Words pixels) {
    const __mmask64 is_high = _mm512_movepi8_mask((__m512i)pixels);
    __m512i levels = (__m512i)pixels;
    for (int n = 0; n < 3; ++n) {
      const __mmask64 is_own = 0x1111111111111111u << n;
      const __m512i* const table = quarters[n];
      levels = _mm512_mask2_permutex2var_epi8(table[0], levels, is_own & ~is_high, table[1]);
      levels = _mm512_mask2_permutex2var_epi8(table[2], levels, is_own & is_high, table[3]);
    }
    return (Words)levels;
  });
#else
  const uint8_t *const red = tables[0], *const green = tables[1], *const blue = tables[2];
  for (int y = 0; y < in.height; ++y) {
    for (int x = 0; x < in.width; ++x) {
      const uint8_t* const from = pixel(in, y, x);
      store<uint32_t>(pixel(out, y, x), red[from[0]] | green[from[1]] << 8 | blue[from[2]] << 16);
    }
  }
#endif
}

void shift_hue(Pixels in, int shift, Canvas out) {
  map_pixels(in, out, [=](Words pixels) { return with_shifted_hue(pixels, shift); });
}

}  // namespace ii::II_ISA
