#include "jpeg/decode.h"

#include "jpeg/compression.h"
#include "jpeg/libjpeg_session.h"
#include "jpeg/packed.h"
#include "jpeg/plain.h"
#include "jpeg/progressive.h"
#include "jpeg/rows.h"
#include "jpeg/sequential.h"
#include "jpeg/window.h"

namespace ii {
namespace {

// For a smaller file, building our Huffman tables costs more than they save.
bool is_worth_own_decoder(const JpegHeader& header) {
  return header.file.size() - header.scan_start >= 2048;
}

template <typename Use>
auto with_coefficients(const JpegHeader& header, Bytes seek_index, Use use) {
  return header.single_scan ? use(SequentialCoefficients(header, seek_index))
                            : use(ProgressiveCoefficients(header));
}

// No colour profile is applied. Adobe's files store the inks inverted, and Pillow takes all files
// to do so. It also rounds, where TensorFlow truncates.
void convert_cmyk(uint8_t* pixels, size_t count, bool inverted, bool as_pillow) {
  const int flip = inverted || as_pillow ? 0 : 255, half = as_pillow ? 127 : 0;
  for (uint8_t* pixel = pixels; pixel != pixels + 4 * count; pixel += 4) {
    for (int n = 0; n < 3; ++n) {
      pixel[n] = static_cast<uint8_t>(((pixel[n] ^ flip) * (pixel[3] ^ flip) + half) / 255);
    }
  }
}

// A file can also end between two scans, where the decoder misses nothing. Arithmetic coding
// reads zeros past the end by design, so such a file's completeness cannot be told.
// Nor is the benefit of the doubt given to a progressive file that breaks off inside a marker.
bool saw_every_scan(const jpeg_decompress_struct& info, Bytes file) {
  if (info.arith_code || (info.progressive_mode && file.back() == 0xFF)) return false;
  return has_every_bit(info);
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
    // Where bits are missing, blocks are smoothed with their neighbours, but not past a crop's
    // edge.
    if (info.progressive_mode && !has_every_bit(info)) left = 0, width = info.output_width;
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
    convert_cmyk(pixels, stride / 4 * window.height, info.saw_Adobe_marker, options.pillow_cmyk);
  }
  return Pixels{pixels + 4 * (window.x - left), stride, window.height, window.width};
}

// A small JPEG of noise, in 4:2:0.
std::vector<uint8_t> make_trial_jpeg(int side) {
  Compression trial;
  std::vector<uint8_t> row(3 * side);
  trial.run([&] {
    trial.info.image_width = trial.info.image_height = side;
    trial.info.input_components = 3;
    trial.info.in_color_space = JCS_RGB;
    jpeg_set_defaults(&trial.info);
    jpeg_start_compress(&trial.info, TRUE);
    for (uint32_t state = 1; trial.info.next_scanline < trial.info.image_height;) {
      for (uint8_t& level : row) level = (state = state * 1664525 + 1013904223) >> 24;
      JSAMPROW rows[] = {row.data()};
      jpeg_write_scanlines(&trial.info, rows, 1);
    }
  });
  return std::move(trial.file);
}

std::vector<uint8_t> copy_of(std::optional<Pixels> pixels) {
  std::vector<uint8_t> bytes;
  for (int y = 0; pixels && y < pixels->height; ++y) {
    const uint8_t* const row = pixels->data + y * pixels->stride;
    bytes.insert(bytes.end(), row, row + 4 * pixels->width);
  }
  return bytes;
}

}  // namespace

bool can_feed_libjpeg() {
  static const bool agrees = [] {
    const std::vector<uint8_t> file = make_trial_jpeg(112);
    const std::optional<JpegHeader> header = parse_jpeg_header(file);
    for (const int shrink : {1, 2}) {
      const Window window{37 / shrink, 41 / shrink, 52 / shrink, 50 / shrink};
      const DecodeOptions options{false, shrink, {}};
      if (!header) return false;
      const auto expected = copy_of(decode_from_start(*header, window, options, false));
      SequentialCoefficients source(*header, {});
      const auto found =
          copy_of(decode_touched_blocks(*header, source, window, options, {false, true}));
      if (expected.empty() || found != expected) return false;
    }
    return true;
  }();
  return agrees;
}

std::string libjpeg_version() {
  constexpr int kNumber = LIBJPEG_TURBO_VERSION_NUMBER;
  return std::to_string(kNumber / 1000000) + "." + std::to_string(kNumber / 1000 % 1000) + "." +
         std::to_string(kNumber % 1000);
}

bool may_pack(const JpegHeader& header) {
  // libjpeg-turbo reads all of a small file's header, and might find fault with it.
  if (header.single_scan && !is_worth_own_decoder(header)) return plain_length(header);
  return (header.single_scan || is_usual_progressive(header)) && has_end_marker(header);
}

Bytes pack_jpeg(const JpegHeader& header) {
  return with_coefficients(
      header, {}, [&](Coefficients&& source) { return pack_coefficients(header, source); });
}

std::optional<Pixels> decode_jpeg(const JpegHeader& header, Window window,
                                  const DecodeOptions& options) {
  if (header.precision != 8) return std::nullopt;
  // Without its end marker a file may be cut anywhere, and whether it counts as bad must not
  // depend on the crop.
  const bool ended = has_end_marker(header);
  // Zeros are valid scan data. The host tells a download that left them from a whole picture.
  if (!ended && load<uint16_t>(header.file.last(2).data()) == 0) return std::nullopt;
  const bool is_ours = ended && is_worth_own_decoder(header);
  const auto decode = [&](Coefficients&& source) {
    return decode_touched_blocks(header, source, window, options, {is_ours, can_feed_libjpeg()});
  };
  std::optional<Pixels> pixels;
  if (!options.packed.empty()) pixels = decode(PackedCoefficients(header, options.packed));
  if (!pixels && is_ours) pixels = with_coefficients(header, options.seek_index, decode);
  if (pixels) return pixels;
  return decode_from_start(header, window, options, !ended);
}

}  // namespace ii
