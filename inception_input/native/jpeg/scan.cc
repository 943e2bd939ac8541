#include "jpeg/scan.h"

#include <climits>
#include <memory>

#include "base/cpu.h"

namespace ii {
namespace {

constexpr size_t kMostBlocks = 10;

constexpr Zigzag kZigzag = make_zigzag(8), kGroupedZigzag = make_zigzag(8 * kBlockGroup);

}  // namespace

ScanDecoder& ScanDecoder::local() {
  thread_local const auto decoder = std::make_unique<ScanDecoder>();
  return *decoder;
}

bool ScanDecoder::open(const JpegHeader& header, bool skips_much, uint32_t last_bit) {
  header_ = &header;
  has_runs_ = skips_much;
  const Bytes rest = header.file.subspan(header.scan_start);
  return build_tables() && bytes_.unstuff(rest, header.restart_interval, last_bit / 8 + 1) &&
         jump({});
}

bool ScanDecoder::build_tables() {
  blocks_.clear();
  const HuffmanTable* dc = nullptr;
  const AcTable* ac = nullptr;
  for (int n = 0; n < header_->num_components; ++n) {
    const JpegComponent& component = header_->components[n];
    const JpegComponent* previous = n ? &header_->components[n - 1] : nullptr;
    if (!previous || previous->dc_table.data() != component.dc_table.data()) {
      if (!dc_tables_[n].build(component.dc_table, HuffmanTable::Kind::kDc)) return false;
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

bool ScanDecoder::jump(const ScanPoint& point) {
  if (point.bit > bytes_.bits) return false;
  reader_ = BitReader(bytes_.data, point.bit);
  mcu_ = point.mcu;
  dc_ = point.dc;
  const int interval = header_->restart_interval;
  next_restart_ = interval ? (mcu_ ? ceil_div(mcu_, interval) : 1) * interval : INT_MAX;
  return true;
}

bool ScanDecoder::restart() {
  const size_t interval = mcu_ / header_->restart_interval;
  if (interval >= bytes_.interval_starts.size()) return false;
  if ((reader_.position(bytes_.data) + 7) / 8 != bytes_.interval_starts[interval]) return false;
  reader_ = BitReader(bytes_.data, uint64_t{8} * bytes_.interval_starts[interval]);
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
    if (!valid || reader.position(bytes_.data) > bytes_.bits) return false;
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
