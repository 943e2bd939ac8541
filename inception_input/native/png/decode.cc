#include "png/decode.h"

#include <algorithm>
#include <atomic>

#include "base/digest.h"
#include "base/scratch.h"
#include "png/filters.h"

namespace ii {
namespace {

// Whether a file was found regular. Each has one place, and a file that loses it is checked again.
class Verdict {
 public:
  explicit Verdict(Bytes file) : digest_(digest_of(file)) {}

  std::optional<bool> recall() const {
    const uint64_t stored = place().load(std::memory_order_relaxed);
    return (stored | 1) == (digest_.high | 1) ? std::optional<bool>(stored & 1) : std::nullopt;
  }
  void note(bool is_regular) const {
    place().store(digest_.high >> 1 << 1 | is_regular, std::memory_order_relaxed);
  }

 private:
  std::atomic<uint64_t>& place() const {
    static std::atomic<uint64_t> places[1 << 20];
    return places[digest_.low % std::size(places)];
  }

  const Digest digest_;
};

// The result lasts until the thread's next call.
Bytes joined(std::span<const Bytes> pieces) {
  if (pieces.size() == 1) return pieces[0];
  thread_local Scratch<uint8_t> scratch;
  size_t size = 0;
  for (const Bytes piece : pieces) size += piece.size();
  uint8_t *const start = scratch.reserve(size), *out = start;
  for (const Bytes piece : pieces) out = std::ranges::copy(piece, out).out;
  return {start, size};
}

// The host is shown all other chunks before an empty IDAT, where it stops reading.
bool has_plain_chunks(const PngHeader& header, PngHost& host) {
  static constexpr uint8_t kNoData[] = {0, 0, 0, 0, 'I', 'D', 'A', 'T'};
  const Bytes pieces[] = {header.before, header.after, kNoData};
  return host.has_plain_chunks(joined(pieces));
}

bool has_known_filters(const PngHeader& header, Bytes rows) {
  for (size_t at = 0; at < rows.size(); at += header.row_bytes()) {
    if (rows[at] > kPaeth) return false;
  }
  return true;
}

// Whether every pixel is opaque, and every index lies within the palette.
bool has_plain_values(const PngHeader& header, Canvas values) {
  uint32_t all = UINT32_MAX;
  uint8_t highest = 0;
  for (int y = 0; y < values.height; ++y) {
    const uint8_t* const row = values.data + y * values.stride;
    for (int x = 0; x < values.width; ++x) {
      all &= load<uint32_t>(row + 4 * x);
      highest = std::max(highest, row[4 * x]);
    }
  }
  return header.has_alpha() ? (all >> 8 * (header.channels - 1) & 255) == 255
                            : size_t{3} * highest < header.palette.size();
}

// Gives grey levels and indices their colours.
void paint(Bytes palette, Canvas values) {
  uint32_t colors[256];
  for (uint32_t n = 0; n < 256; ++n) {
    colors[n] = 3 * n < palette.size()
                    ? palette[3 * n] | palette[3 * n + 1] << 8 | palette[3 * n + 2] << 16
                    : 0x010101 * n;
  }
  for (int y = 0; y < values.height; ++y) {
    uint8_t* const row = values.data + y * values.stride;
    for (int x = 0; x < values.width; ++x) store(row + 4 * x, colors[row[4 * x]]);
  }
}

Canvas part_of(Canvas canvas, Window window) {
  return {canvas.data + window.y * canvas.stride + size_t{4} * window.x, canvas.stride,
          window.height, window.width};
}

std::optional<Canvas> check_and_unfilter(const PngHeader& header, Window window, PngHost& host) {
  if (!has_plain_chunks(header, host)) return std::nullopt;
  const Bytes rows =
      host.inflate(joined(header.data), header.row_bytes() * header.size.height, true);
  if (rows.empty() || !has_known_filters(header, rows)) return std::nullopt;
  if (!header.has_alpha() && header.palette.empty()) return unfilter(header, rows, window);
  const Canvas all = unfilter(header, rows, {0, 0, header.size.height, header.size.width});
  return has_plain_values(header, all) ? std::optional(part_of(all, window)) : std::nullopt;
}

}  // namespace

std::optional<Pixels> decode_png(const PngHeader& header, Window window, PngHost& host) {
  const Verdict verdict(header.file);
  std::optional<Canvas> values;
  if (const std::optional<bool> is_regular = verdict.recall(); !is_regular) {
    values = check_and_unfilter(header, window, host);
    verdict.note(values.has_value());
  } else if (*is_regular) {
    const size_t size = header.row_bytes() * (window.y + window.height);
    const Bytes rows = host.inflate(joined(header.data), size, false);
    if (!rows.empty()) values = unfilter(header, rows, window);
  }
  if (!values) return std::nullopt;
  if (header.channels < 3) paint(header.palette, *values);
  return Pixels{values->data, values->stride, values->height, values->width};
}

}  // namespace ii
