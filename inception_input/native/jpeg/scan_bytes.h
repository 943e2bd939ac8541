// A scan's entropy-coded bytes, without their stuffed zeros and restart markers.
#pragma once

#include <vector>

#include "base/bytes.h"
#include "base/scratch.h"

namespace ii {

class ScanBytes {
 public:
  // Copies from the start of `rest` up to a marker, or until it has `wanted` bytes. Zeros follow
  // them, more than one MCU can read. Returns false for a scan that is too long.
  bool unstuff(Bytes rest, bool has_restarts, size_t wanted = SIZE_MAX);

  const uint8_t* data = nullptr;
  uint64_t bits = 0;
  std::vector<uint32_t> interval_starts;  // In bytes.
  bool took_all = false;                  // Whether it came to the end of `rest`.

 private:
  Scratch<uint8_t> buffer_;
};

}  // namespace ii
