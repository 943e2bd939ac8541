#include "jpeg_decode.h"

#include <algorithm>

#include "libjpeg_session.h"
#include "scratch.h"
#include "seek_index.h"

namespace ii {
namespace {

// Below this, building our Huffman tables costs more than they save.
constexpr size_t kSmallestOwnScan = 2048;

struct Range {
  int start, stop;
  int size() const { return stop - start; }
};

// Widens a range of pixels to whole MCUs. Subsampled colour is interpolated from its neighbours,
// and by another method in very narrow images, so it needs a margin to come out the same.
Range widen(int start, int size, int mcu_size, int image_size, int shrink) {
  const int margin = mcu_size > 8 ? mcu_size / 2 * shrink : 0;
  const int first = std::max(0, start * shrink - margin) / mcu_size;
  const int last = ceil_div((start + size) * shrink + margin, mcu_size);
  return {first * mcu_size, std::min(image_size, last * mcu_size)};
}

void configure(jpeg_decompress_struct& info, const DecodeOptions& options) {
  info.out_color_space = info.num_components == 4 ? JCS_CMYK : JCS_EXT_RGBX;
  info.dct_method = options.fast_dct ? JDCT_IFAST : JDCT_ISLOW;
  info.scale_num = 1;
  info.scale_denom = options.shrink;
}

// libjpeg-turbo writes aligned rows past the cache, though we read them right away. So no row starts
// on a vector's boundary.
constexpr size_t kMisalignment = 4;

size_t row_stride(const jpeg_decompress_struct& info) {
  return size_t{64} * ceil_div(info.output_width, 16);
}

// Reads the next `count` rows.
uint8_t* read_rows(jpeg_decompress_struct& info, int count) {
  thread_local Scratch<uint8_t> scratch;
  const size_t stride = row_stride(info);
  uint8_t* const pixels = scratch.reserve(kMisalignment + stride * count + Pixels::kSlack) + kMisalignment;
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

// Decodes the MCUs under a window, and no others.
//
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
      row_.stride[n] = size_t{64} * mcus_across_ * header.components[n].across;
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

// TensorFlow's conversion: no colour profile, and Adobe's files store the inks inverted.
void convert_cmyk(uint8_t* pixels, size_t count, bool inverted) {
  const int flip = inverted ? 0 : 255;
  for (uint8_t* pixel = pixels; pixel != pixels + 4 * count; pixel += 4) {
    for (int n = 0; n < 3; ++n) {
      pixel[n] = static_cast<uint8_t>((pixel[n] ^ flip) * (pixel[3] ^ flip) / 255);
    }
  }
}

// A file can also end between two scans, where the decoder misses nothing. Arithmetic coding
// reads zeros past the end by design, so such a file's completeness cannot be told.
// Nor is the benefit of the doubt given to a progressive file that breaks off inside a marker.
bool saw_every_scan(const jpeg_decompress_struct& info, Bytes file) {
  if (info.arith_code || (info.progressive_mode && file.back() == 0xFF)) return false;
  for (int n = 0; n < info.num_components; ++n) {
    if (!info.comp_info[n].quant_table) return false;
    if (!info.progressive_mode) continue;
    for (const int missing_bits : info.coef_bits[n]) {
      if (missing_bits != 0) return false;
    }
  }
  return true;
}

// The ordinary path, all of it libjpeg-turbo's.
std::optional<Pixels> decode_from_start(const JpegHeader& header, Window window,
                                        const DecodeOptions& options, bool to_the_end) {
  LibjpegSession session(header.file);
  jpeg_decompress_struct& info = session.info;
  const int shrink = options.shrink;
  const Range columns = widen(window.x, window.width, header.mcu_width, header.width, shrink);
  JDIMENSION left = columns.start / shrink, width = ceil_div(columns.size(), shrink);
  uint8_t* pixels = nullptr;
  bool complete = true;
  const bool finished = session.run([&] {
    if (static_cast<int>(info.image_height) != header.height ||
        static_cast<int>(info.image_width) != header.width) {
      return false;
    }
    configure(info, options);
    jpeg_start_decompress(&info);
    if (to_the_end) complete = saw_every_scan(info, header.file);
    jpeg_crop_scanline(&info, &left, &width);
    // jpeg_skip_scanlines would save little here, and is faulty in several 2.x releases.
    pixels = read_rows(info, to_the_end ? info.output_height : window.y + window.height);
    return pixels != nullptr;
  });
  if (session.too_many_scans) throw BadImage("the JPEG has over 500 scans");
  if (to_the_end && (session.ran_out || !complete)) {
    throw BadImage("the JPEG is truncated: its data runs out before the picture is complete");
  }
  if (!finished) return std::nullopt;
  const size_t stride = row_stride(info);
  pixels += window.y * stride;
  if (info.out_color_space == JCS_CMYK) {
    convert_cmyk(pixels, stride / 4 * window.height, info.saw_Adobe_marker);
  }
  return Pixels{pixels + 4 * (window.x - left), stride, window.height, window.width};
}

}  // namespace

std::string libjpeg_version() {
  constexpr int kNumber = LIBJPEG_TURBO_VERSION_NUMBER;
  return std::to_string(kNumber / 1000000) + "." + std::to_string(kNumber / 1000 % 1000) + "." +
         std::to_string(kNumber % 1000);
}

std::optional<Pixels> decode_jpeg(const JpegHeader& header, Window window,
                                  const DecodeOptions& options) {
  if (header.precision != 8) return std::nullopt;
  // Without its end marker a file may be cut anywhere, and whether it counts as bad must not
  // depend on the crop.
  const bool ended = has_end_marker(header);
  if (ended && header.single_scan && header.file.size() - header.scan_start >= kSmallestOwnScan) {
    if (const auto pixels = decode_touched_blocks(header, window, options)) return pixels;
  }
  return decode_from_start(header, window, options, !ended);
}

}  // namespace ii
