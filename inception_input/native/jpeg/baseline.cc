#include <cstring>

#include "jpeg/compression.h"
#include "jpeg/decode.h"
#include "jpeg/libjpeg_session.h"

namespace ii {
namespace {

// libjpeg-turbo writes these two itself, to fit the colour space.
bool is_written_anew(const jpeg_marker_struct& marker, const jpeg_compress_struct& info) {
  const auto is = [&](int code, const char* name) {
    return marker.marker == code && marker.data_length >= 5 && !std::memcmp(marker.data, name, 5);
  };
  return (info.write_JFIF_header && is(JPEG_APP0, "JFIF")) || is(JPEG_APP0 + 14, "Adobe");
}

}  // namespace

std::optional<std::vector<uint8_t>> to_single_scan(Bytes file) {
  LibjpegSession source(file);
  source.saves_markers = true;
  jvirt_barray_ptr* coefficients = nullptr;
  const bool is_whole = source.run([&] {
    coefficients = jpeg_read_coefficients(&source.info);
    // Where bits are missing, libjpeg-turbo smooths the blocks, but only in a progressive file.
    return has_every_bit(source.info);
  });
  if (!is_whole || source.has_warned) return std::nullopt;
  Compression result;
  const bool is_written = result.run([&] {
    source.info.err = result.info.err;  // The source's arrays are still in use, and may complain.
    source.info.client_data = result.info.client_data;
    jpeg_copy_critical_parameters(&source.info, &result.info);
    result.info.optimize_coding = TRUE;
    jpeg_write_coefficients(&result.info, coefficients);
    for (auto marker = source.info.marker_list; marker; marker = marker->next) {
      if (is_written_anew(*marker, result.info)) continue;
      jpeg_write_marker(&result.info, marker->marker, marker->data, marker->data_length);
    }
  });
  return is_written ? std::optional(std::move(result.file)) : std::nullopt;
}

}  // namespace ii
