#include "base/exif.h"

#include <optional>

namespace ii {
namespace {

constexpr uint32_t kOrientationTag = 0x112;
// By TIFF's type of a value. Types that have no size here are unknown.
constexpr uint8_t kTypeBytes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8};

bool is_whole_number(uint32_t type) { return type == 3 || type == 4 || type == 8 || type == 9; }

// Damaged entries are passed over, or end the directory, as they do in Pillow 13.
std::optional<uint32_t> exif_orientation(Bytes exif) {
  while (as_text(exif).starts_with(kExifPrefix)) exif = exif.subspan(kExifPrefix.size());
  if (exif.empty()) return std::nullopt;
  const bool is_little = as_text(exif).starts_with("II");
  if (exif.size() < 8 || !(is_little || as_text(exif).starts_with("MM")) ||
      exif[2] + exif[3] != 42 || (exif[2] && exif[3])) {
    return 1;
  }
  const auto number = [&](uint64_t at, int size) {
    uint32_t value = 0;
    for (int n = 0; n < size; ++n) value = value << 8 | exif[at + (is_little ? size - 1 - n : n)];
    return value;
  };
  uint64_t at = uint64_t{number(4, 4)} + 2, total = 0;
  for (int left = at <= exif.size() ? number(at - 2, 2) : 0; left && at + 12 <= exif.size();
       --left, at += 12) {
    const uint32_t type = number(at + 2, 2);
    const int unit = type < sizeof kTypeBytes ? kTypeBytes[type] : 0;
    const uint64_t size = uint64_t{number(at + 4, 4)} * unit;
    const uint64_t place = size > 4 ? number(at + 8, 4) : at + 8;
    if (size > 4 && (total += size) > exif.size()) continue;
    if (place + size > exif.size()) break;
    if (size && number(at, 2) == kOrientationTag)
      return is_whole_number(type) ? number(place, unit) : 1;
  }
  return std::nullopt;
}

uint32_t xmp_orientation(std::string_view xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  for (size_t at; (at = xmp.find(kName)) != xmp.npos;) {
    xmp.remove_prefix(at + kName.size());
    const size_t digit = xmp.starts_with("=\"") ? 2 : xmp.starts_with('>') ? 1 : xmp.size();
    if (digit < xmp.size() && xmp[digit] >= '0' && xmp[digit] <= '9') return xmp[digit] - '0';
  }
  return 1;
}

}  // namespace

int find_orientation(Bytes exif, Bytes xmp) {
  const std::optional<uint32_t> tag = exif_orientation(exif);
  const uint32_t orientation = tag ? *tag : xmp_orientation(as_text(xmp));
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

}  // namespace ii
