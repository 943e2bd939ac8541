#include "jpeg/packed.h"

#include <utility>

#include "base/cpu.h"
#include "jpeg/packed_rows.h"

namespace ii {
namespace {

static_assert(sizeof(Run) == 4);
constexpr size_t kOffsetBytes = 4;

size_t rows_per_mcu(const JpegHeader& header) {
  size_t rows = 0;
  for (int n = 0; n < header.num_components; ++n) rows += header.components[n].down;
  return rows;
}

int runs_in_row(const JpegHeader& header, int component) {
  return ceil_div(header.mcu_columns() * header.components[component].across, kRunBlocks);
}

}  // namespace

Bytes pack_coefficients(const JpegHeader& header, Coefficients& source) {
  if (!source.open({0, 0, header.mcu_rows(), header.mcu_columns()})) return {};
  CoefficientRow row(header, header.mcu_columns(), kRunBlocks);
  row.is_grouped = true;
  row.clear();
  const size_t offsets = kOffsetBytes * rows_per_mcu(header) * header.mcu_rows();
  const size_t most =
      offsets + header.mcu_rows() * (row.values / 64 / kRunBlocks) * (sizeof(Run) + kRunReach);
  if (most > UINT32_MAX) return {};
  thread_local Scratch<uint8_t> scratch;
  uint8_t* const start = scratch.reserve(most);
  uint8_t *offset = start, *out = start + offsets;
  const auto pack = II_BEST(pack_run);
  for (int number = 0; number < header.mcu_rows(); ++number) {
    if (!source.read(number, row)) return {};
    for (int n = 0; n < header.num_components; ++n) {
      for (int y = 0; y < header.components[n].down; ++y, offset += kOffsetBytes) {
        store(offset, static_cast<uint32_t>(out - start));
        uint8_t* runs = out;
        out += sizeof(Run) * runs_in_row(header, n);
        for (int x = 0; x < row.across[n]; x += kRunBlocks, runs += sizeof(Run)) {
          Run run;
          int16_t* const blocks = row.blocks[n] + y * row.stride[n] + 64 * x;
          if (!pack(blocks, std::min(kRunBlocks, row.across[n] - x), run, out)) return {};
          store(runs, run);
          out += run.bytes;
        }
      }
    }
  }
  return {start, out};
}

bool PackedCoefficients::open(Window mcus) {
  mcus_ = mcus;
  return packed_.size() >= kOffsetBytes * rows_per_mcu(header_) * header_.mcu_rows();
}

bool PackedCoefficients::read(int number, const CoefficientRow& row) {
  const uint8_t* offset = &packed_[kOffsetBytes * rows_per_mcu(header_) * (mcus_.y + number)];
  for (int n = 0; n < header_.num_components; ++n) {
    for (int y = 0; y < header_.components[n].down; ++y, offset += kOffsetBytes) {
      if (!unpack_row(load<uint32_t>(offset), n, row, row.blocks[n] + y * row.stride[n]))
        return false;
    }
  }
  return true;
}

bool PackedCoefficients::unpack_row(size_t at, int component, const CoefficientRow& row,
                                    int16_t* blocks) const {
  size_t data_at = at + sizeof(Run) * runs_in_row(header_, component);
  if (data_at > packed_.size()) return false;
  const size_t width = row.across[component], group = row.is_grouped ? kBlockGroup : 1;
  const auto unpack = II_BEST(unpack_run);
  int16_t unwanted[64 * kBlockGroup];
  uint8_t padded[kRunReach];
  for (int x = -mcus_.x * header_.components[component].across; x < row.across[component];
       x += kRunBlocks, at += sizeof(Run)) {
    const Run run = load<Run>(&packed_[at]);
    const size_t start = std::exchange(data_at, data_at + run.bytes);
    if (x + kRunBlocks <= 0) continue;
    if (data_at > packed_.size()) return false;
    const uint8_t* data = packed_.data() + start;
    if (const size_t left = packed_.size() - start; left < kRunReach) {
      std::fill(std::copy_n(data, left, padded), std::end(padded), 0);
      data = padded;
    }
    int16_t* places[kRunBlocks];
    for (int n = 0; n < kRunBlocks; ++n) {
      const size_t column = x + n;
      places[n] = column < width ? blocks + 64 * column - 56 * (column & (group - 1)) : unwanted;
    }
    unpack(run, data, places, 8 * group);
  }
  return true;
}

}  // namespace ii
