#include "jpeg/plain.h"

#include <algorithm>

namespace ii {
namespace {

bool is_sound_table(Bytes table, int highest_symbol) {
  uint32_t code = 0;
  for (int length = 1; length <= 16; ++length) {
    code = 2 * code + table[length - 1];
    if (code >= 1u << length) return false;
  }
  return std::all_of(table.begin() + 16, table.end(),
                     [=](int symbol) { return symbol <= highest_symbol; });
}

bool has_plain_components(const JpegHeader& header) {
  for (int n = 0; n < header.num_components; ++n) {
    const JpegComponent& component = header.components[n];
    if (std::max(component.across, component.down) > (n ? 1 : 2) ||
        (n && component.id != header.components[n - 1].id + 1) ||
        !is_sound_table(component.dc_table, 11) || !is_sound_table(component.ac_table, 255)) {
      return false;
    }
  }
  return true;
}

// The segments must follow each other without a gap. Parsing has checked their lengths.
bool has_plain_segments(const JpegHeader& header) {
  const Bytes file = header.file.first(header.scan_start);
  unsigned defined = 0, needed = 0;  // A bit for each table of quantisation steps.
  for (size_t at = 2; at + 4 <= file.size() && file[at] == 0xFF;) {
    const int marker = file[at + 1];
    const size_t length = load_big_endian16(&file[at + 2]);
    if (length < 2 || at + 2 + length > file.size()) return false;
    Bytes body = file.subspan(at + 4, length - 2);
    at += 2 + length;
    if (marker == 0xDA) {
      return at == file.size() && !(needed & ~defined) && body.size() >= 3 &&
             std::ranges::equal(body.last(3), std::array{0, 63, 0});
    }
    if (marker == 0xDB) {
      for (; body.size() >= 65 && body[0] < 4; body = body.subspan(65)) defined |= 1 << body[0];
      if (!body.empty()) return false;
    } else if (marker == header.frame_marker) {
      for (size_t n = 8; n < body.size(); n += 3) {
        const int across = body[n - 1] >> 4, down = body[n - 1] & 15;
        if (across > 2 || down > 2) return false;
        needed |= 1 << std::min<int>(body[n], 4);
      }
    } else if (marker != 0xC4 && marker != 0xDD && marker != 0xFE && marker >> 4 != 0xE) {
      return false;
    }
  }
  return false;
}

}  // namespace

size_t plain_length(const JpegHeader& header) {
  if (!header.single_scan || std::max(header.height, header.width) > kLongestJpegSide ||
      !has_plain_components(header) || !has_plain_segments(header)) {
    return 0;
  }
  const Bytes file = header.file;
  const int mcus = header.mcu_rows() * header.mcu_columns();
  const int restarts = header.restart_interval ? (mcus - 1) / header.restart_interval : 0;
  int seen = 0;
  for (size_t at = header.scan_start; at + 2 <= file.size(); at += 2) {
    const void* const found = std::memchr(&file[at], 0xFF, file.size() - at - 1);
    if (!found) break;
    at = static_cast<const uint8_t*>(found) - file.data();
    const int marker = file[at + 1];
    if (marker == 0) continue;
    if (seen == restarts) return marker == 0xD9 ? at + 2 : 0;
    if (marker != 0xD0 + seen++ % 8) break;
  }
  return 0;
}

}  // namespace ii
