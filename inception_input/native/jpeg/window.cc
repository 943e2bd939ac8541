#include "jpeg/window.h"

#include <cmath>
#include <numbers>

#include "base/cpu.h"
#include "jpeg/block_rows.h"
#include "jpeg/rows.h"
#include "jpeg/seek_index.h"

namespace ii {
namespace {

#if defined(__x86_64__)

bool suits_color_blocks(const jpeg_decompress_struct& info) {
  if (simd() == Simd::kPortable || info.dct_method != JDCT_IFAST || info.scale_denom != 1 ||
      info.jpeg_color_space != JCS_YCbCr || info.max_h_samp_factor != 1 ||
      info.max_v_samp_factor != 1) {
    return false;
  }
  return std::all_of(info.comp_info, info.comp_info + 3, [&](const jpeg_component_info& component) {
    return component.quant_tbl_no < NUM_QUANT_TBLS && info.quant_tbl_ptrs[component.quant_tbl_no];
  });
}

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

#endif

// libjpeg-turbo is shown a JPEG of just that size with an empty scan, in buffered-image mode. There
// it fetches coefficients through the memory manager, which is public and replaceable, and we hand
// it those that ScanDecoder yields. The inverse DCT, upsampling and colour conversion stay its own.
class WindowSession : public LibjpegSession {
 public:
  WindowSession(Bytes resized, const JpegHeader& header, ScanDecoder& scan, SeekIndex index,
                Range rows, Range columns)
      : LibjpegSession(resized),
        header_(header),
        scan_(scan),
        index_(index),
        first_mcu_(rows.start / header.mcu_height * header.mcu_columns() +
                   columns.start / header.mcu_width),
        mcus_across_(ceil_div(columns.size(), header.mcu_width)) {
    thread_local Scratch<int16_t> scratch;
    for (int n = 0; n < header.num_components; ++n) {
      row_.stride[n] = size_t{64} * kBlockGroup *
                       ceil_div(mcus_across_ * header.components[n].across, kBlockGroup);
      row_values_ += row_.stride[n] * header.components[n].down;
    }
    int16_t* next = scratch.reserve(row_values_);
    for (int n = 0; n < header.num_components; ++n) {
      row_.blocks[n] = next;
      for (int down = 0; down < header.components[n].down; ++down, next += row_.stride[n]) {
        block_rows_[n][down] = reinterpret_cast<JBLOCKROW>(next);
      }
    }
  }

  uint8_t* decode(const DecodeOptions& options, int num_rows) {
    uint8_t* pixels = nullptr;
    const bool finished = run([&] {
      configure(info, options);
#if defined(__x86_64__)
      if (suits_color_blocks(info)) {
        pixels = convert_color_blocks();
        return true;
      }
#endif
      info.buffered_image = TRUE;
      info.mem->request_virt_barray = request_array;
      info.mem->access_virt_barray = access_array;
      jpeg_start_decompress(&info);
      jpeg_start_output(&info, 1);
      pixels = read_rows(info, num_rows);
      return true;
    });
    return finished && regular_ ? pixels : nullptr;
  }

 private:
#if defined(__x86_64__)
  uint8_t* convert_color_blocks() {
    jpeg_calc_output_dimensions(&info);
    const int rows = ceil_div(info.output_height, 8);
    const size_t stride = row_stride(info);
    uint8_t* const pixels = reserve_rows(stride, 8 * rows);
    std::array<int16_t, 64> multipliers[3];
    BlockRow row{{}, {}, mcus_across_, pixels, stride};
    for (int n = 0; n < 3; ++n) {
      multipliers[n] = fast_multipliers(*info.quant_tbl_ptrs[info.comp_info[n].quant_tbl_no]);
      row.multipliers[n] = multipliers[n].data();
      row.blocks[n] = row_.blocks[n];
    }
    for (int number = 0; number < rows; ++number, row.pixels += 8 * stride) {
      if (!fill_row(number)) return nullptr;
      (simd() == Simd::kAvx512 ? avx512::convert_block_row : avx2::convert_block_row)(row);
    }
    return pixels;
  }
#endif

  // libjpeg-turbo asks for one array for each component, in order.
  static jvirt_barray_ptr request_array(j_common_ptr common, int, boolean, JDIMENSION, JDIMENSION,
                                        JDIMENSION) {
    auto& self = static_cast<WindowSession&>(of(common));
    return reinterpret_cast<jvirt_barray_ptr>(self.block_rows_[self.arrays_++]);
  }

  // For each row of MCUs it first writes what the empty scan holds, then reads every component.
  static JBLOCKARRAY access_array(j_common_ptr common, jvirt_barray_ptr array, JDIMENSION start,
                                  JDIMENSION, boolean writable) {
    auto& self = static_cast<WindowSession&>(of(common));
    const auto rows = reinterpret_cast<JBLOCKARRAY>(array);
    if (!writable && rows == self.block_rows_[0] && self.regular_) {
      self.regular_ = self.fill_row(static_cast<int>(start) / self.header_.components[0].down);
    }
    return rows;
  }

  bool fill_row(int number) {
    std::fill_n(row_.blocks[0], row_values_, 0);
    const int mcu = first_mcu_ + number * header_.mcu_columns();
    const ScanPoint point = index_.point_before(mcu);
    if (point.mcu > scan_.point().mcu && !scan_.jump(point)) return false;
    return scan_.skip_to(mcu) && scan_.decode(mcus_across_, row_);
  }

  const JpegHeader& header_;
  ScanDecoder& scan_;
  const SeekIndex index_;
  const int first_mcu_, mcus_across_;
  CoefficientRow row_;
  size_t row_values_ = 0;
  JBLOCKROW block_rows_[3][4] = {};
  int arrays_ = 0;
  bool regular_ = true;
};

}  // namespace

std::optional<Pixels> decode_touched_blocks(const JpegHeader& header, Window window,
                                            const DecodeOptions& options) {
  ScanDecoder& scan = ScanDecoder::local();
  if (!scan.open(header)) return std::nullopt;
  const int shrink = options.shrink;
  const Range rows = widen(window.y, window.height, header.mcu_height, header.height, shrink);
  const Range columns = widen(window.x, window.width, header.mcu_width, header.width, shrink);
  const std::vector<uint8_t> resized = resized_header(header, rows.size(), columns.size());
  WindowSession session(resized, header, scan, SeekIndex(options.seek_index, header), rows,
                        columns);
  const int top = window.y - rows.start / shrink, left = window.x - columns.start / shrink;
  const uint8_t* pixels = session.decode(options, top + window.height);
  if (!pixels) return std::nullopt;
  const size_t stride = row_stride(session.info);
  return Pixels{pixels + top * stride + 4 * left, stride, window.height, window.width};
}

}  // namespace ii
