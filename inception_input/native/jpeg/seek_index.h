// The seek index: points at which a JPEG's scan can be entered. docs/formats.md has the layout.
#pragma once

#include <optional>
#include <vector>

#include "jpeg/scan.h"

namespace ii {

class SeekIndex {
 public:
  // An index of another version, a damaged one or one of another image has no points.
  SeekIndex(Bytes stored, const JpegHeader& header);

  // The last point at or before `mcu`, which is at worst the scan's start.
  ScanPoint point_before(int mcu) const;
  // The bit of the first point at or after `mcu`, if there is one.
  uint32_t bit_after(int mcu) const;
  bool has_points() const { return !points_.empty(); }

 private:
  Bytes points_;
  uint32_t spacing_ = 1;
};

// Walks the whole scan. Returns nothing unless it is a single, complete and regular one, and no
// bytes if the file is too small for an index to pay.
std::optional<std::vector<uint8_t>> build_seek_index(const JpegHeader& header);

// Writes the checksum that ties an index to its image.
void seal_seek_index(std::span<uint8_t> index, Bytes jpeg);

}  // namespace ii
