// Finds the parts of an ordinary PNG: 8 bits, not interlaced, not animated, and ending as it
// should.
#pragma once

#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/image.h"

namespace ii {

struct PngHeader {
  Bytes file;
  Size size;
  int channels = 0;         // Grey or a palette's index, with alpha, colour, or with alpha.
  int depth = 8;            // In bits.
  Bytes palette;            // Empty unless the pixels are indices.
  std::vector<Bytes> data;  // The bodies of the IDAT chunks.
  Bytes before, after;      // The file up to those, and the chunks from there to IEND.

  bool has_alpha() const { return channels % 2 == 0; }
  // With the byte that names the row's filter.
  size_t row_bytes() const {
    return 1 + (static_cast<size_t>(channels) * depth * size.width + 7) / 8;
  }
};

// Returns nothing for any other file. It looks into no chunk but IHDR and PLTE, and at no checksum.
// A label map may also have 1, 2 or 4 bits, and a transparent value.
std::optional<PngHeader> parse_png_header(Bytes file, bool is_label_map = false);

}  // namespace ii
