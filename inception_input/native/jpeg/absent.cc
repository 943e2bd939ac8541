// Takes the place of decode.cc in a build without libjpeg-turbo: Pillow decodes everything.
#include "jpeg/decode.h"

namespace ii {

std::string libjpeg_version() { return ""; }

std::optional<Pixels> decode_jpeg(const JpegHeader&, Window, const DecodeOptions&) {
  return std::nullopt;
}

bool may_pack(const JpegHeader&) { return false; }
Bytes pack_jpeg(const JpegHeader&) { return {}; }

bool can_feed_libjpeg() { return false; }

std::optional<std::vector<uint8_t>> to_single_scan(Bytes) { return std::nullopt; }

}  // namespace ii
