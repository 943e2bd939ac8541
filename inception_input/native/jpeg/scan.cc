#include "jpeg/scan.h"

#include <climits>
#include <memory>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "base/cpu.h"
#include "jpeg/block_rows.h"

namespace ii {
namespace {

// More than ten blocks of 64 symbols of 27 bits, the most that one MCU can read past the end.
constexpr size_t kPadding = 2304;
constexpr size_t kMostBlocks = 10;
constexpr size_t kLongestScan = size_t{1} << 28;  // So that a bit position fits 32 bits.

constexpr Zigzag kZigzag = make_zigzag(8), kGroupedZigzag = make_zigzag(8 * kBlockGroup);

#if defined(__x86_64__)
// It may stop sooner, and leaves the last bytes.
__attribute__((target("avx512bw,avx512vbmi2,popcnt"))) void unstuff_up_to_marker(Bytes& rest,
                                                                                 uint8_t* scan,
                                                                                 size_t& size,
                                                                                 size_t wanted) {
  size_t at = 0;
  uint64_t carry = 0;  // Whether the next byte is a stuffed zero.
  for (; at + 65 <= rest.size() && size < wanted; at += 64) {
    const __m512i bytes = _mm512_loadu_si512(&rest[at]), next = _mm512_loadu_si512(&rest[at + 1]);
    const uint64_t full = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(-1));
    if (_mm512_mask_test_epi8_mask(full, next, next)) break;
    const uint64_t kept = ~(full << 1 | carry);
    _mm512_storeu_si512(scan + size, _mm512_maskz_compress_epi8(kept, bytes));
    size += __builtin_popcountll(kept);
    carry = full >> 63;
  }
  rest = rest.subspan(at + carry);
}
#endif

}  // namespace

ScanDecoder& ScanDecoder::local() {
  thread_local const auto decoder = std::make_unique<ScanDecoder>();
  return *decoder;
}

bool ScanDecoder::open(const JpegHeader& header, bool skips_much, uint32_t last_bit) {
  header_ = &header;
  has_runs_ = skips_much;
  return build_tables() && unstuff(last_bit / 8 + 1) && jump({});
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
      if (!ac_tables_[n].build(component.ac_table, has_runs_)) return false;
      ac = &ac_tables_[n];
    }
    for (int row = 0; row < component.down; ++row) {
      for (int column = 0; column < component.across; ++column) {
        blocks_.push_back({n, row, column, component.across, dc, ac});
      }
    }
  }
  return true;
}

// Copies the scan without its stuffed zeros and restart markers, noting where those stood.
bool ScanDecoder::unstuff(size_t wanted) {
  Bytes rest = header_->file.subspan(header_->scan_start);
  if (rest.size() > kLongestScan) return false;
  uint8_t* const scan = buffer_.reserve(rest.size() + kPadding);
  size_t size = 0;
  interval_starts_.assign(1, 0);
  while (size < wanted) {
#if defined(__x86_64__)
    if (simd() == Simd::kAvx512) unstuff_up_to_marker(rest, scan, size, wanted);
#endif
    if (rest.empty()) break;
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

bool ScanDecoder::restart() {
  const size_t interval = mcu_ / header_->restart_interval;
  if (interval >= interval_starts_.size()) return false;
  if ((reader_.position(scan_) + 7) / 8 != interval_starts_[interval]) return false;
  reader_ = BitReader(scan_, uint64_t{8} * interval_starts_[interval]);
  dc_ = {};
  next_restart_ += header_->restart_interval;
  return true;
}

template <ScanDecoder::Walk kWalk>
bool ScanDecoder::walk_blocks(int count, const CoefficientRow* row) {
  const bool is_grouped = row && row->is_grouped;
  const Zigzag& zigzag = is_grouped ? kGroupedZigzag : kZigzag;
  const size_t group_mask = is_grouped ? kBlockGroup - 1 : 0;
  std::array<int16_t*, kMostBlocks> rows;
  for (size_t n = 0; row && n < blocks_.size(); ++n) {
    const int component = blocks_[n].component;
    rows[n] = row->blocks[component] + blocks_[n].row * row->stride[component];
  }
  BitReader reader = reader_;  // A local copy stays in registers.
  for (int n = 0; n < count; ++n, ++mcu_) {
    if (__builtin_expect(mcu_ == next_restart_, 0)) {
      reader_ = reader;
      if (!restart()) return false;
      reader = reader_;
    }
    bool valid = true;
    for (size_t b = 0; b < blocks_.size(); ++b) {
      const Block& block = blocks_[b];
      int16_t& dc = dc_[block.component];
      int16_t* place = nullptr;
      if constexpr (kWalk == Walk::kDecode) {
        const size_t column = n * block.across + block.column;
        place = rows[b] + 64 * column - 56 * (column & group_mask);
      }
      valid &= kWalk == Walk::kSkipByRuns ? skip_block(reader, *block.dc, *block.ac, dc)
                                          : decode_block<kWalk == Walk::kDecode>(
                                                reader, *block.dc, *block.ac, zigzag, dc, place);
    }
    if (!valid || reader.position(scan_) > scan_bits_) return false;
  }
  reader_ = reader;
  return true;
}

bool ScanDecoder::choose_walk(int count, const CoefficientRow* row) {
  if (row) return walk_blocks<Walk::kDecode>(count, row);
  return has_runs_ ? walk_blocks<Walk::kSkipByRuns>(count, row)
                   : walk_blocks<Walk::kSkipByPairs>(count, row);
}

#if defined(__x86_64__)
__attribute__((target("bmi2,movbe"))) bool ScanDecoder::walk_with_bmi2(int count,
                                                                       const CoefficientRow* row) {
  return choose_walk(count, row);
}
#endif

bool ScanDecoder::walk(int count, const CoefficientRow* row) {
#if defined(__x86_64__)
  if (simd() != Simd::kPortable) return walk_with_bmi2(count, row);
#endif
  return choose_walk(count, row);
}

bool ScanDecoder::skip_to(int mcu) { return mcu >= mcu_ && walk(mcu - mcu_, nullptr); }

bool ScanDecoder::decode(int count, const CoefficientRow& row) { return walk(count, &row); }

}  // namespace ii
