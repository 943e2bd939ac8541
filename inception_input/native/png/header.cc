#include "png/header.h"

namespace ii {
namespace {

// The signature, and the length and type of the first chunk.
constexpr std::string_view kStart("\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 16);
constexpr std::string_view kEnd("\0\0\0\0IEND\xae\x42\x60\x82", 12);
constexpr size_t kFraming = 12, kHeaderEnd = 8 + kFraming + 13;
constexpr uint32_t kLongestSide = 1 << 24;
constexpr int kIndexed = 3;
constexpr int kChannels[] = {1, 0, 3, 1, 2, 0, 4};  // By colour type.

uint32_t load_big_endian32(const uint8_t* from) { return __builtin_bswap32(load<uint32_t>(from)); }

}  // namespace

std::optional<PngHeader> parse_png_header(Bytes file, bool is_label_map) {
  if (file.size() < kHeaderEnd + kEnd.size() || !as_text(file).starts_with(kStart) ||
      !as_text(file).ends_with(kEnd)) {
    return std::nullopt;
  }
  const uint32_t width = load_big_endian32(&file[16]), height = load_big_endian32(&file[20]);
  const size_t depth = file[24], type = file[25];
  const bool has_known_depth = depth == 8 || (is_label_map && depth && 4 % depth == 0);
  if (width - 1 >= kLongestSide || height - 1 >= kLongestSide || !has_known_depth ||
      type >= std::size(kChannels) || !kChannels[type] || file[26] || file[27] || file[28]) {
    return std::nullopt;
  }
  PngHeader header;
  header.file = file;
  header.size = {static_cast<int>(height), static_cast<int>(width)};
  header.channels = kChannels[type];
  header.depth = static_cast<int>(depth);
  Bytes rest = file.first(file.size() - kEnd.size()).subspan(kHeaderEnd);
  while (!rest.empty()) {
    const size_t length = load_big_endian32(rest.data());
    if (kFraming + length > rest.size()) return std::nullopt;
    const std::string_view name = as_text(rest.subspan(4, 4));
    const Bytes body = rest.subspan(8, length);
    if (name == "IDAT") {
      if (header.data.empty()) header.before = file.first(rest.data() - file.data());
      if (!header.data.empty() && header.after.data() != rest.data()) return std::nullopt;
      header.data.push_back(body);
      header.after = rest.subspan(kFraming + length);
    } else if (name == "PLTE") {
      if (!header.data.empty() || !header.palette.empty() || !length || length % 3 || length > 768)
        return std::nullopt;
      if (type == kIndexed) header.palette = body;
    } else if (name[0] < 'a' || (name == "tRNS" && !is_label_map) || name == "acTL" ||
               name == "fcTL" || name == "fdAT") {
      return std::nullopt;
    }
    rest = rest.subspan(kFraming + length);
  }
  if (header.data.empty() || (type == kIndexed && header.palette.empty())) return std::nullopt;
  return header;
}

}  // namespace ii
