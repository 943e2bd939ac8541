#include "jpeg/window.h"

#include "jpeg/wide.h"

namespace ii {
namespace {

// libjpeg-turbo is shown a JPEG of just the window's size with an empty scan. It reads the header,
// and does the rest too if our wide vectors cannot.
//
// For that it runs in buffered-image mode, where it fetches coefficients through the memory
// manager, and we hand it those of our source. The manager is replaceable, but the order
// in which it is called is not documented. So decode.cc tries this path before it trusts it.
class WindowSession : public LibjpegSession {
 public:
  WindowSession(Bytes resized, const JpegHeader& header, Coefficients& source, int mcus_across)
      : LibjpegSession(resized), header_(header), coefficients_(source), row_(header, mcus_across) {
    for (int n = 0; n < header.num_components; ++n) {
      for (int down = 0; down < header.components[n].down; ++down) {
        block_rows_[n][down] = reinterpret_cast<JBLOCKROW>(row_.blocks[n] + down * row_.stride[n]);
      }
    }
  }

  uint8_t* decode(const DecodeOptions& options, Finishers finishers, int num_rows) {
    uint8_t* pixels = nullptr;
    const bool finished = run([&] {
      configure(info, options);
      if (finishers.wide_vectors && suits_wide_vectors(info)) {
        jpeg_calc_output_dimensions(&info);
        pixels = decode_with_wide_vectors(info, coefficients_, row_, num_rows);
        return true;
      }
      if (!finishers.libjpeg) return false;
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
  // libjpeg-turbo asks for one array for each component, in order.
  static jvirt_barray_ptr request_array(j_common_ptr common, int, boolean, JDIMENSION, JDIMENSION,
                                        JDIMENSION) {
    auto& self = static_cast<WindowSession&>(of(common));
    if (self.arrays_ == self.header_.num_components) common->err->error_exit(common);
    return reinterpret_cast<jvirt_barray_ptr>(self.block_rows_[self.arrays_++]);
  }

  // For each row of MCUs it first writes what the empty scan holds, then reads every component.
  static JBLOCKARRAY access_array(j_common_ptr common, jvirt_barray_ptr array, JDIMENSION start,
                                  JDIMENSION, boolean writable) {
    auto& self = static_cast<WindowSession&>(of(common));
    const auto rows = reinterpret_cast<JBLOCKARRAY>(array);
    if (!writable && rows == self.block_rows_[0] && self.regular_) {
      self.row_.clear();
      self.regular_ = self.coefficients_.read(
          static_cast<int>(start) / self.header_.components[0].down, self.row_);
    }
    return rows;
  }

  const JpegHeader& header_;
  Coefficients& coefficients_;
  CoefficientRow row_;
  JBLOCKROW block_rows_[3][4] = {};
  int arrays_ = 0;
  bool regular_ = true;
};

}  // namespace

std::optional<Pixels> decode_touched_blocks(const JpegHeader& header, Coefficients& source,
                                            Window window, const DecodeOptions& options,
                                            Finishers finishers) {
  const int shrink = options.shrink;
  const Range rows = widen(window.y, window.height, header.mcu_height, header.height, shrink);
  const Range columns = widen(window.x, window.width, header.mcu_width, header.width, shrink);
  const Window mcus{rows.start / header.mcu_height, columns.start / header.mcu_width,
                    ceil_div(rows.size(), header.mcu_height),
                    ceil_div(columns.size(), header.mcu_width)};
  if (!source.open(mcus)) return std::nullopt;
  const std::vector<uint8_t> resized = resized_header(header, rows.size(), columns.size());
  WindowSession session(resized, header, source, mcus.width);
  const int top = window.y - rows.start / shrink, left = window.x - columns.start / shrink;
  const uint8_t* pixels = session.decode(options, finishers, top + window.height);
  if (!pixels) return std::nullopt;
  const size_t stride = row_stride(session.info);
  return Pixels{pixels + top * stride + 4 * left, stride, window.height, window.width};
}

}  // namespace ii
