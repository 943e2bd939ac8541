#include "jpeg/seek_index.h"

#include <algorithm>

#include "base/crc32c.h"

namespace ii {
namespace {

constexpr uint8_t kVersion = 1;
constexpr size_t kChecksumAt = 1, kSpacingAt = 5, kPointsAt = 9;
constexpr size_t kPointBytes = 10;

// The index and its key in the Example may add this much to the JPEG.
constexpr size_t kBudgetPercent = 3;
constexpr size_t kKeyBytes = 40;

uint32_t checksum(Bytes index, Bytes jpeg) {
  return crc32c(index.subspan(kSpacingAt), crc32c(jpeg));
}

}  // namespace

SeekIndex::SeekIndex(Bytes stored, const JpegHeader& header) {
  if (stored.size() < kPointsAt || stored[0] != kVersion) return;
  if (load<uint32_t>(&stored[kChecksumAt]) != checksum(stored, header.file)) return;
  if (const uint32_t spacing = load<uint32_t>(&stored[kSpacingAt])) {
    spacing_ = spacing;
    points_ = stored.subspan(kPointsAt);
  }
}

ScanPoint SeekIndex::point_before(int mcu) const {
  const size_t number = std::min<size_t>(mcu / spacing_, points_.size() / kPointBytes);
  if (number == 0) return {};
  const uint8_t* stored = &points_[(number - 1) * kPointBytes];
  return {static_cast<int>(number * spacing_), load<uint32_t>(stored),
          load<std::array<int16_t, 3>>(stored + 4)};
}

uint32_t SeekIndex::bit_after(int mcu) const {
  const size_t number = (mcu - 1) / spacing_;
  if (number >= points_.size() / kPointBytes) return UINT32_MAX;
  return load<uint32_t>(&points_[number * kPointBytes]);
}

std::optional<std::vector<uint8_t>> build_seek_index(const JpegHeader& header) {
  ScanDecoder& decoder = ScanDecoder::local();
  if (!header.single_scan || !decoder.open(header, true)) return std::nullopt;
  const int mcus = header.mcu_rows() * header.mcu_columns();
  const size_t budget = header.file.size() * kBudgetPercent / 100;
  const size_t affordable = (budget - std::min(budget, kKeyBytes + kPointsAt)) / kPointBytes;
  const int spacing = ceil_div(mcus, static_cast<int>(std::min<size_t>(affordable + 1, mcus)));

  std::vector<uint8_t> index(kPointsAt + (mcus - 1) / spacing * kPointBytes);
  uint8_t* stored = index.data() + kPointsAt;
  for (int mcu = spacing; mcu < mcus; mcu += spacing, stored += kPointBytes) {
    if (!decoder.skip_to(mcu)) return std::nullopt;
    store(stored, decoder.point().bit);
    store(stored + 4, decoder.point().dc);
  }
  if (!decoder.skip_to(mcus)) return std::nullopt;
  if (index.size() == kPointsAt) return std::vector<uint8_t>();
  index[0] = kVersion;
  store(&index[kSpacingAt], static_cast<uint32_t>(spacing));
  seal_seek_index(index, header.file);
  return index;
}

void seal_seek_index(std::span<uint8_t> index, Bytes jpeg) {
  if (index.size() >= kPointsAt) store(&index[kChecksumAt], checksum(index, jpeg));
}

}  // namespace ii
