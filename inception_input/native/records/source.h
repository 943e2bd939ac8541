// Where a container's bytes come from.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ii {

// The bytes of one shard. Reads of a TFRecord file move forward, or back by less than kMaxStepBack.
// Those of a tar can go back to the start of the sample.
class Source {
 public:
  static constexpr size_t kMaxStepBack = 4096;
  virtual ~Source() = default;
  // Returns how many bytes it wrote, which is fewer than `size` only at the shard's end.
  virtual size_t read(uint64_t offset, uint8_t* out, size_t size) = 0;
};

}  // namespace ii
