#include "jpeg/header.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/exif.h"

namespace ii {
namespace {

enum Marker {
  kBaseline = 0xC0,
  kExtended = 0xC1,
  kProgressive = 0xC2,
  kHuffmanTables = 0xC4,
  kStartOfImage = 0xD8,
  kEndOfImage = 0xD9,
  kStartOfScan = 0xDA,
  kQuantisationTables = 0xDB,
  kRestartInterval = 0xDD,
  kJfif = 0xE0,
  kMetadata = 0xE1,
  kAdobe = 0xEE,
  kComment = 0xFE,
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

// For each component and step of the zigzag, the lowest bit that was sent, or kUnsent.
using Progress = std::array<std::array<int, 64>, 3>;
constexpr int kUnsent = -1;

bool read_progressive_scan(Bytes body, const JpegHeader& header, const HuffmanTables& tables,
                           Progress& progress, JpegScan& scan) {
  constexpr int kHighestLowBit = 4;  // So that no value overflows.
  const int count = scan.num_components = body.empty() ? 0 : body[0];
  if (count < 1 || count > header.num_components || body.size() != 4u + 2 * count) return false;
  const int first = scan.first_step = body[1 + 2 * count],
            last = scan.last_step = body[2 + 2 * count];
  const int high_bit = body.back() >> 4;
  scan.low_bit = body.back() & 15;
  scan.refines = high_bit != 0;
  if ((first ? count > 1 || last < first || last > 63 : last != 0) ||
      scan.low_bit > kHighestLowBit || (scan.refines && high_bit != scan.low_bit + 1)) {
    return false;
  }
  for (int n = 0, place = 0; n < count; ++n, ++place) {
    while (place < header.num_components && header.components[place].id != body[1 + 2 * n]) ++place;
    if (place == header.num_components || (first && progress[place][0] == kUnsent)) return false;
    scan.components[n] = place;
    for (int step = first; step <= last; ++step) {
      if (std::exchange(progress[place][step], scan.low_bit) != (high_bit ? high_bit : kUnsent))
        return false;
    }
    if (!first && scan.refines) continue;
    const int slot = first ? body[2 + 2 * n] & 15 : body[2 + 2 * n] >> 4;
    if (slot > 3 || (scan.tables[n] = tables[first != 0][slot]).empty()) return false;
    const auto is_too_long = [](int size) { return size > 15; };  // libjpeg refuses the table.
    if (!first && std::ranges::any_of(scan.tables[n].subspan(16), is_too_long)) return false;
  }
  return true;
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

bool is_usual_progressive(const JpegHeader& header) {
  const auto& [a, b, c, _] = header.components;
  const bool has_three = header.num_components == 3 && a.id != b.id && b.id != c.id &&
                         a.id != c.id &&
                         a.across * a.down + b.across * b.down + c.across * c.down <= 10;
  return header.frame_marker == kProgressive && header.precision == 8 &&
         (has_three || header.num_components == 1) &&
         std::max(header.height, header.width) <= kLongestJpegSide;
}

std::vector<JpegScan> list_progressive_scans(const JpegHeader& header) {
  constexpr size_t kMostScans = 100;
  if (!is_usual_progressive(header)) return {};
  std::vector<JpegScan> scans;
  HuffmanTables tables;
  Progress progress{};
  for (int n = 0; n < header.num_components; ++n) progress[n].fill(kUnsent);
  int restart_interval = 0;
  for (size_t at = 2, previous = 0;;) {
    const size_t start = at;
    const Bytes segment = next_segment(header.file, at);
    if (segment.empty()) return {};
    const Bytes before = header.file.subspan(start, at - segment.size() - start);
    if (previous == kStartOfScan) {
      scans.back().data = before;
    } else if (!before.empty()) {
      return {};
    }
    const size_t marker = previous = segment[1];
    if (marker == kEndOfImage) break;
    const Bytes body = segment.subspan(4);
    bool is_usual = marker >> 4 == 0xE || marker == kComment ||
                    (scans.empty() && (marker == kProgressive || marker == kQuantisationTables));
    if (marker == kHuffmanTables) is_usual = read_huffman_tables(body, tables);
    if (marker == kRestartInterval && (is_usual = body.size() == 2))
      restart_interval = load_big_endian16(body.data());
    if (marker == kStartOfScan && scans.size() < kMostScans) {
      scans.emplace_back().restart_interval = restart_interval;
      is_usual = read_progressive_scan(body, header, tables, progress, scans.back());
    }
    if (!is_usual || load_big_endian16(&segment[2]) < 2) return {};
  }
  return progress == Progress{} ? scans : std::vector<JpegScan>();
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
  const bool is_progressive = header.frame_marker == kProgressive;
  for (const Bytes segment : header.segments) {
    // Where a file has no Huffman tables, libjpeg-turbo takes the standard ones.
    if (is_progressive && (segment[1] == kHuffmanTables || segment[1] == kStartOfScan)) continue;
    const size_t start = bytes.size();
    bytes.insert(bytes.end(), segment.begin(), segment.end());
    if (segment[1] != header.frame_marker) continue;
    store(&bytes[start + 5], __builtin_bswap16(static_cast<uint16_t>(height)));
    store(&bytes[start + 7], __builtin_bswap16(static_cast<uint16_t>(width)));
    if (header.num_components == 1) bytes[start + 11] = 0x11;
    if (is_progressive) bytes[start + 1] = kExtended;
  }
  if (!is_progressive) return bytes;
  const auto add = [&](auto... values) { (bytes.push_back(static_cast<uint8_t>(values)), ...); };
  add(0xFF, kStartOfScan, 0, 6 + 2 * header.num_components, header.num_components);
  for (int n = 0; n < header.num_components; ++n) add(header.components[n].id, 0);
  add(0, 63, 0);
  return bytes;
}

}  // namespace ii
