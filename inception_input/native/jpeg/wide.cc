#include "jpeg/wide.h"

#include <cmath>
#include <numbers>

#include "base/cpu.h"

namespace ii {

#if defined(__x86_64__)

#define II_WIDEST(function) (simd() == Simd::kAvx512 ? avx512::function : avx2::function)

namespace {

// The fast transform leaves a factor for each frequency to be folded into the quantisation steps.
std::array<int16_t, 64> fast_multipliers(const JQUANT_TBL& table) {
  static const auto factors = [] {
    const auto factor = [](int n) {
      return n ? std::cos(n * std::numbers::pi / 16) * std::numbers::sqrt2 : 1;
    };
    std::array<int64_t, 64> products{};
    for (int n = 0; n < 64; ++n) products[n] = std::llround(16384 * factor(n / 8) * factor(n % 8));
    return products;
  }();
  std::array<int16_t, 64> multipliers{};
  for (int n = 0; n < 64; ++n)
    multipliers[n] = static_cast<int16_t>((table.quantval[n] * factors[n] + 2048) >> 12);
  return multipliers;
}

std::array<int16_t, 64> accurate_multipliers(const JQUANT_TBL& table) {
  std::array<int16_t, 64> multipliers;
  std::copy_n(table.quantval, 64, multipliers.begin());
  return multipliers;
}

// Colour is interpolated between rows, so the samples of two rows of MCUs are kept.
class Subsampled {
 public:
  explicit Subsampled(const jpeg_decompress_struct& info)
      : width_(info.output_width),
        down_(info.max_v_samp_factor),
        color_rows_(ceil_div(info.output_height, down_)),
        stride_(row_stride(info) / 4 / kMargin * kMargin + kMargin) {
    thread_local Scratch<int16_t> scratch;
    samples_ = scratch.reserve(3 * kRing * stride_ + kMargin) + kMargin;
  }

  void add(int number, const CoefficientRow& mcus, const Blocks* components, bool fast_dct) {
    for (int n = 0; n < 3; ++n) {
      const int down = n ? 1 : down_;
      for (int part = 0; part < down; ++part) {
        const Blocks blocks{components[n].coefficients + part * mcus.stride[n],
                            components[n].multipliers};
        II_WIDEST(invert_blocks)(blocks, mcus.across[n], fast_dct,
                                 row(n, 8 * (number * down + part)), stride_);
      }
      for (int y = 8 * number; n && y < 8 * number + 8; ++y) {
        int16_t *const first = row(n, y), *const last = first + (width_ - 1) / 2;
        first[-1] = first[0];
        last[1] = last[0];
      }
    }
  }

  void convert(int y, uint8_t* pixels) const {
    const int near = y / down_, far = std::clamp(y % 2 ? near + 1 : near - 1, 0, color_rows_ - 1);
    const auto half = [&](int n) {
      return HalfRow{row(n, near), down_ == 2 ? row(n, far) : nullptr};
    };
    II_WIDEST(convert_subsampled)(row(0, y), half(1), half(2), width_, pixels);
  }

 private:
  static constexpr int kRing = 32, kMargin = 32;

  int16_t* row(int component, int y) const {
    return samples_ + (component * kRing + y % (component ? kRing / 2 : kRing)) * stride_;
  }

  const int width_, down_, color_rows_;
  const size_t stride_;
  int16_t* samples_;
};

}  // namespace

bool suits_wide_vectors(const jpeg_decompress_struct& info) {
  if (simd() == Simd::kPortable || info.scale_denom != 1) return false;
  if (info.jpeg_color_space != JCS_YCbCr && info.jpeg_color_space != JCS_GRAYSCALE) return false;
  for (int n = 0; n < info.num_components; ++n) {
    const jpeg_component_info& component = info.comp_info[n];
    if (component.quant_tbl_no >= NUM_QUANT_TBLS || !info.quant_tbl_ptrs[component.quant_tbl_no] ||
        (n && component.h_samp_factor * component.v_samp_factor != 1)) {
      return false;
    }
  }
  // libjpeg-turbo does not interpolate the colour of a very narrow image.
  const int across = info.max_h_samp_factor, down = info.max_v_samp_factor;
  return across * down == 1 || (across == 2 && down <= 2 && info.image_width > 4);
}

uint8_t* decode_with_wide_vectors(const jpeg_decompress_struct& info, Coefficients& source,
                                  CoefficientRow& row, int num_rows) {
  const bool fast_dct = info.dct_method == JDCT_IFAST;
  std::array<int16_t, 64> multipliers[3];
  Blocks components[3] = {};
  for (int n = 0; n < info.num_components; ++n) {
    const JQUANT_TBL& table = *info.quant_tbl_ptrs[info.comp_info[n].quant_tbl_no];
    multipliers[n] = fast_dct ? fast_multipliers(table) : accurate_multipliers(table);
    components[n] = {row.blocks[n], multipliers[n].data()};
  }
  const int mcu_height = 8 * info.max_v_samp_factor;
  const int count = ceil_div(info.output_height, mcu_height);
  const size_t stride = row_stride(info);
  uint8_t* const pixels = reserve_rows(stride, count * mcu_height);
  Subsampled subsampled(info);
  row.is_grouped = true;
  row.clear();
  for (int number = 0, y = 0; number < count; ++number) {
    if (!source.read(number, row)) return nullptr;
    if (info.max_h_samp_factor == 1) {
      II_WIDEST(convert_blocks)(components, row.across[0], fast_dct, pixels + 8 * number * stride,
                                stride);
      continue;
    }
    subsampled.add(number, row, components, fast_dct);
    const int ready = (number + 1) * mcu_height - (number + 1 < count);
    for (; y < std::min(ready, num_rows); ++y) subsampled.convert(y, pixels + y * stride);
  }
  return pixels;
}

#else

bool suits_wide_vectors(const jpeg_decompress_struct&) { return false; }
uint8_t* decode_with_wide_vectors(const jpeg_decompress_struct&, Coefficients&, CoefficientRow&,
                                  int) {
  return nullptr;
}

#endif

}  // namespace ii
