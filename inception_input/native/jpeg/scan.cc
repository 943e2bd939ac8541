#include "jpeg/scan.h"

#include <climits>
#include <memory>

#include "base/cpu.h"
#include "jpeg/block_rows.h"

namespace ii {
namespace {

// More than ten blocks of 64 symbols of 27 bits, the most that one MCU can read past the end.
constexpr size_t kPadding = 2304;
constexpr size_t kLongestScan = size_t{1} << 28;  // So that a bit position fits 32 bits.

constexpr Zigzag kZigzag = make_zigzag(8), kGroupedZigzag = make_zigzag(8 * kBlockGroup);

}  // namespace

ScanDecoder& ScanDecoder::local() {
  thread_local const auto decoder = std::make_unique<ScanDecoder>();
  return *decoder;
}

bool ScanDecoder::open(const JpegHeader& header) {
  header_ = &header;
  return build_tables() && unstuff() && jump({});
}

bool ScanDecoder::build_tables() {
  blocks_.clear();
  const HuffmanTable* dc = nullptr;
  const AcTable* ac = nullptr;
  for (int n = 0; n < header_->num_components; ++n) {
    const JpegComponent& component = header_->components[n];
    const JpegComponent* previous = n ? &header_->components[n - 1] : nullptr;
    if (!previous || previous->dc_table.data() != component.dc_table.data()) {
      if (!dc_tables_[n].build(component.dc_table, false)) return false;
      dc = &dc_tables_[n];
    }
    if (!previous || previous->ac_table.data() != component.ac_table.data()) {
      if (!ac_tables_[n].build(component.ac_table)) return false;
      ac = &ac_tables_[n];
    }
    for (int row = 0; row < component.down; ++row) {
      for (int column = 0; column < component.across; ++column) {
        blocks_.push_back({n, row, column, dc, ac});
      }
    }
  }
  return true;
}

// Copies the scan without its stuffed zeros and restart markers, noting where those stood.
bool ScanDecoder::unstuff() {
  Bytes rest = header_->file.subspan(header_->scan_start);
  if (rest.size() > kLongestScan) return false;
  uint8_t* const scan = buffer_.reserve(rest.size() + kPadding);
  size_t size = 0;
  interval_starts_.assign(1, 0);
  while (!rest.empty()) {
    const auto* found = static_cast<const uint8_t*>(std::memchr(rest.data(), 0xFF, rest.size()));
    const size_t plain = found ? found - rest.data() : rest.size();
    std::memcpy(scan + size, rest.data(), plain);
    size += plain;
    if (plain + 2 > rest.size()) break;
    const size_t marker = rest[plain + 1];
    if (marker == 0) {
      scan[size++] = 0xFF;
    } else if (header_->restart_interval && marker == 0xD0 + (interval_starts_.size() - 1) % 8) {
      interval_starts_.push_back(static_cast<uint32_t>(size));
    } else {
      break;
    }
    rest = rest.subspan(plain + 2);
  }
  std::memset(scan + size, 0, kPadding);
  scan_ = scan;
  scan_bits_ = uint64_t{8} * size;
  return true;
}

bool ScanDecoder::jump(const ScanPoint& point) {
  if (point.bit > scan_bits_) return false;
  reader_ = BitReader(scan_, point.bit);
  mcu_ = point.mcu;
  dc_ = point.dc;
  const int interval = header_->restart_interval;
  next_restart_ = interval ? (mcu_ ? ceil_div(mcu_, interval) : 1) * interval : INT_MAX;
  return true;
}

bool ScanDecoder::restart_if_due() {
  if (mcu_ != next_restart_) return true;
  const size_t interval = mcu_ / header_->restart_interval;
  if (interval >= interval_starts_.size()) return false;
  if ((reader_.position(scan_) + 7) / 8 != interval_starts_[interval]) return false;
  reader_ = BitReader(scan_, uint64_t{8} * interval_starts_[interval]);
  dc_ = {};
  next_restart_ += header_->restart_interval;
  return true;
}

template <bool kDecode>
bool ScanDecoder::walk_blocks(int count, const CoefficientRow* row) {
  for (int n = 0; n < count; ++n, ++mcu_) {
    if (!restart_if_due()) return false;
    BitReader reader = reader_;  // A local copy stays in registers.
    bool valid = true;
    for (const Block& block : blocks_) {
      const int component = block.component;
      if constexpr (kDecode) {
        const size_t column = n * header_->components[component].across + block.column;
        const size_t start = 64 * column - (row->is_grouped ? 56 * (column % kBlockGroup) : 0);
        int16_t* out = row->blocks[component] + block.row * row->stride[component] + start;
        const Zigzag& zigzag = row->is_grouped ? kGroupedZigzag : kZigzag;
        valid &= decode_block(reader, *block.dc, *block.ac, zigzag, dc_[component], out);
      } else {
        valid &= skip_block(reader, *block.dc, *block.ac, dc_[component]);
      }
    }
    if (!valid || reader.position(scan_) > scan_bits_) return false;
    reader_ = reader;
  }
  return true;
}

#if defined(__x86_64__)
__attribute__((target("bmi2,movbe"))) bool ScanDecoder::walk_with_bmi2(int count,
                                                                       const CoefficientRow* row) {
  return row ? walk_blocks<true>(count, row) : walk_blocks<false>(count, row);
}
#endif

bool ScanDecoder::walk(int count, const CoefficientRow* row) {
#if defined(__x86_64__)
  if (simd() != Simd::kPortable) return walk_with_bmi2(count, row);
#endif
  return row ? walk_blocks<true>(count, row) : walk_blocks<false>(count, row);
}

bool ScanDecoder::skip_to(int mcu) { return mcu >= mcu_ && walk(mcu - mcu_, nullptr); }

bool ScanDecoder::decode(int count, const CoefficientRow& row) { return walk(count, &row); }

}  // namespace ii
