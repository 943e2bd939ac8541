// Walks the scan of a single-scan JPEG, MCU by MCU, yielding DCT coefficients.
#pragma once

#include <vector>

#include "jpeg/coefficients.h"
#include "jpeg/huffman.h"
#include "jpeg/scan_bytes.h"

namespace ii {

// All that is needed to enter a scan at an MCU.
struct ScanPoint {
  int mcu = 0;
  uint32_t bit = 0;  // Counted in the scan without its stuffing and restart markers.
  std::array<int16_t, 3> dc{};
};

// Every method returns false at anything irregular.
class ScanDecoder {
 public:
  // The calling thread's decoder.
  static ScanDecoder& local();

  // `header` must have `single_scan`, and outlive the use of this scan. Nothing after the bit
  // `last_bit` will be needed.
  bool open(const JpegHeader& header, bool skips_much, uint32_t last_bit = UINT32_MAX);
  bool jump(const ScanPoint& point);
  bool skip_to(int mcu);
  bool decode(int count, const CoefficientRow& row);

  ScanPoint point() const {
    return {mcu_, static_cast<uint32_t>(reader_.position(bytes_.data)), dc_};
  }

 private:
  struct Block {
    int component, row, column, across;
    const HuffmanTable* dc;
    const AcTable* ac;
  };

  bool build_tables();
  bool restart();
  bool walk(int count, const CoefficientRow* row);
  enum class Walk { kDecode, kSkipByPairs, kSkipByRuns };
  II_INLINE bool choose_walk(int count, const CoefficientRow* row);
  template <Walk kWalk>
  II_INLINE bool walk_blocks(int count, const CoefficientRow* row);
#if defined(__x86_64__)
  bool walk_with_bmi2(int count, const CoefficientRow* row);
#endif

  const JpegHeader* header_ = nullptr;
  bool has_runs_ = false;
  std::array<HuffmanTable, 3> dc_tables_;
  std::array<AcTable, 3> ac_tables_;
  std::vector<Block> blocks_;  // Those of one MCU.
  ScanBytes bytes_;

  BitReader reader_;
  int mcu_ = 0;
  int next_restart_ = 0;
  std::array<int16_t, 3> dc_{};
};

}  // namespace ii
