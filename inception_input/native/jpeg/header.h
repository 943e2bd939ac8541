// Reads a JPEG's markers: its size, and what entropy decoding needs.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/bytes.h"

namespace ii {

constexpr int kLongestJpegSide = 65500;  // libjpeg's limit.

struct JpegComponent {
  int id = 0;
  int across = 1, down = 1;  // Blocks in one MCU.
  Bytes dc_table, ac_table;  // Sixteen code counts, then the symbols.
};

struct JpegHeader {
  Bytes file;
  int height = 0, width = 0;
  int precision = 0;
  int frame_marker = 0;  // 0xC0 baseline, 0xC1 extended, 0xC2 progressive, and so on.
  int num_components = 0;
  std::array<JpegComponent, 4> components;
  int mcu_height = 8, mcu_width = 8;  // In pixels.
  int restart_interval = 0;
  size_t scan_start = 0;        // Where the first scan's entropy-coded bytes begin.
  std::vector<Bytes> segments;  // Those before the scan that bear on pixels, markers included.
  std::vector<Bytes> metadata;  // The bodies of the APP1 segments, which hold EXIF and XMP.
  // True for the common kind, which ScanDecoder takes: 8 bits, sequential Huffman coding, one or
  // three components, all in one scan.
  bool single_scan = false;

  int mcu_rows() const { return ceil_div(height, mcu_height); }
  int mcu_columns() const { return ceil_div(width, mcu_width); }
};

// A scan of a progressive JPEG: one band of the zigzag, from one bit up or just that bit.
struct JpegScan {
  int num_components = 0;
  std::array<int, 3> components{};  // Their places in the header.
  std::array<Bytes, 3> tables;      // Empty if the scan needs none.
  int first_step = 0, last_step = 0, low_bit = 0;
  bool refines = false;
  int restart_interval = 0;
  Bytes data;
};

// Returns nothing unless `file` starts as a JPEG does and reaches a scan.
std::optional<JpegHeader> parse_jpeg_header(Bytes file);

bool has_end_marker(const JpegHeader& header);

// Whether the file is progressive, with 8 bits and one or three components.
bool is_usual_progressive(const JpegHeader& header);

// None unless it is such a file, consists of usual segments up to its end marker, and sends every
// bit once and in order.
std::vector<JpegScan> list_progressive_scans(const JpegHeader& header);

// From 1 (upright) to 8.
int orientation_of(const JpegHeader& header);

// The header of the same JPEG at another size, in one scan, without restart markers or metadata.
std::vector<uint8_t> resized_header(const JpegHeader& header, int height, int width);

}  // namespace ii
