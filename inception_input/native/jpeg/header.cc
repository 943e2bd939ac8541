#include "jpeg/header.h"

#include <algorithm>
#include <numeric>

#include "base/exif.h"

namespace ii {
namespace {

enum Marker {
  kBaseline = 0xC0,
  kExtended = 0xC1,
  kHuffmanTables = 0xC4,
  kStartOfImage = 0xD8,
  kEndOfImage = 0xD9,
  kStartOfScan = 0xDA,
  kQuantisationTables = 0xDB,
  kRestartInterval = 0xDD,
  kJfif = 0xE0,
  kMetadata = 0xE1,
  kAdobe = 0xEE,
};

using HuffmanTables = std::array<std::array<Bytes, 4>, 2>;  // DC, then AC.

bool is_frame(int marker) {
  return marker >> 4 == 0xC && marker != kHuffmanTables && marker != 0xC8 && marker != 0xCC;
}

// Returns the segment at or after `at` and moves past it, or nothing if the file ends first.
// Stray bytes, entropy-coded data and restart markers are passed over.
Bytes next_segment(Bytes file, size_t& at) {
  while (at + 2 <= file.size()) {
    const void* found = std::memchr(&file[at], 0xFF, file.size() - at - 1);
    if (!found) break;
    at = static_cast<const uint8_t*>(found) - file.data();
    const int marker = file[at + 1];
    if (marker < kBaseline || marker == 0xFF || (marker >= 0xD0 && marker <= kStartOfImage)) {
      ++at;
      continue;
    }
    size_t size = 2;
    if (marker != kEndOfImage) {
      if (at + 4 > file.size()) break;
      size += std::max(2, load_big_endian16(&file[at + 2]));
      if (at + size > file.size()) break;
    }
    at += size;
    return file.subspan(at - size, size);
  }
  return {};
}

bool read_frame(Bytes body, JpegHeader& header) {
  if (body.size() < 6 || body[5] < 1 || body[5] > 4 || body.size() != 6u + 3 * body[5])
    return false;
  header.precision = body[0];
  header.height = load_big_endian16(&body[1]);
  header.width = load_big_endian16(&body[3]);
  header.num_components = body[5];
  for (int n = 0; n < header.num_components; ++n) {
    JpegComponent& component = header.components[n];
    component.id = body[6 + 3 * n];
    const int across = body[7 + 3 * n] >> 4, down = body[7 + 3 * n] & 15;
    if (across < 1 || across > 4 || down < 1 || down > 4) return false;
    if (header.num_components == 1) break;  // A lone component is coded a block at a time.
    component.across = across;
    component.down = down;
    header.mcu_width = std::max(header.mcu_width, 8 * across);
    header.mcu_height = std::max(header.mcu_height, 8 * down);
  }
  return header.height > 0 && header.width > 0;
}

bool read_huffman_tables(Bytes body, HuffmanTables& tables) {
  while (body.size() >= 17) {
    const int kind = body[0] >> 4, slot = body[0] & 15;
    const size_t symbols = std::accumulate(&body[1], &body[1] + 16, size_t{0});
    if (kind > 1 || slot > 3 || symbols > 256 || body.size() < 17 + symbols) return false;
    tables[kind][slot] = body.subspan(1, 16 + symbols);
    body = body.subspan(17 + symbols);
  }
  return body.empty();
}

// Gives each component its tables. Returns whether the scan holds all of an ordinary image.
bool read_scan(Bytes body, const HuffmanTables& tables, JpegHeader& header) {
  const int count = header.num_components;
  if (header.frame_marker > kExtended || header.precision != 8 || (count != 1 && count != 3) ||
      body.size() != 4u + 2 * count || body[0] != count) {
    return false;
  }
  int blocks = 0;
  for (int n = 0; n < count; ++n) {
    JpegComponent& component = header.components[n];
    const int dc = body[2 + 2 * n] >> 4, ac = body[2 + 2 * n] & 15;
    if (body[1 + 2 * n] != component.id || dc > 3 || ac > 3) return false;
    component.dc_table = tables[0][dc];
    component.ac_table = tables[1][ac];
    if (component.dc_table.empty() || component.ac_table.empty()) return false;
    blocks += component.across * component.down;
  }
  return blocks <= 10;
}

}  // namespace

std::optional<JpegHeader> parse_jpeg_header(Bytes file) {
  if (file.size() < 4 || file[0] != 0xFF || file[1] != kStartOfImage) return std::nullopt;
  JpegHeader header;
  header.file = file;
  header.segments.reserve(12);
  HuffmanTables tables;
  for (size_t at = 2;;) {
    const Bytes segment = next_segment(file, at);
    if (segment.size() < 4) return std::nullopt;
    const int marker = segment[1];
    const Bytes body = segment.subspan(4);
    if (is_frame(marker)) {
      if (header.frame_marker || !read_frame(body, header)) return std::nullopt;
      header.frame_marker = marker;
    } else if (marker == kHuffmanTables) {
      if (!read_huffman_tables(body, tables)) return std::nullopt;
    } else if (marker == kRestartInterval) {
      if (body.size() != 2) return std::nullopt;
      header.restart_interval = load_big_endian16(body.data());
      continue;
    } else if (marker == kStartOfScan) {
      if (!header.frame_marker) return std::nullopt;
      header.segments.push_back(segment);
      header.scan_start = at;
      header.single_scan = read_scan(body, tables, header);
      return header;
    } else if (marker != kQuantisationTables && marker != kJfif && marker != kAdobe) {
      if (marker == kMetadata) header.metadata.push_back(body);
      continue;
    }
    header.segments.push_back(segment);
  }
}

bool has_end_marker(const JpegHeader& header) {
  if (load_big_endian16(header.file.last(2).data()) == (0xFF00 | kEndOfImage)) return true;
  for (size_t at = header.scan_start;;) {
    const Bytes segment = next_segment(header.file, at);
    if (segment.empty()) return false;
    if (segment[1] == kEndOfImage) return true;
  }
}

int orientation_of(const JpegHeader& header) {
  constexpr std::string_view kXmpPrefix("http://ns.adobe.com/xap/1.0/\0", 29);
  std::vector<uint8_t> joined;
  Bytes exif, xmp;
  for (const Bytes body : header.metadata) {
    if (as_text(body).starts_with(kXmpPrefix)) xmp = body;
    if (!as_text(body).starts_with(kExifPrefix)) continue;
    if (!exif.empty()) {  // Long EXIF data goes on in further segments.
      if (joined.empty()) joined.assign(exif.begin(), exif.end());
      joined.insert(joined.end(), body.begin() + kExifPrefix.size(), body.end());
    }
    exif = joined.empty() ? body : joined;
  }
  return find_orientation(exif, xmp);
}

std::vector<uint8_t> resized_header(const JpegHeader& header, int height, int width) {
  std::vector<uint8_t> bytes;
  bytes.reserve(1024);
  bytes.push_back(0xFF);
  bytes.push_back(kStartOfImage);
  for (const Bytes segment : header.segments) {
    const size_t start = bytes.size();
    bytes.insert(bytes.end(), segment.begin(), segment.end());
    if (segment[1] != header.frame_marker) continue;
    store(&bytes[start + 5], __builtin_bswap16(static_cast<uint16_t>(height)));
    store(&bytes[start + 7], __builtin_bswap16(static_cast<uint16_t>(width)));
    if (header.num_components == 1) bytes[start + 11] = 0x11;
  }
  return bytes;
}

}  // namespace ii
