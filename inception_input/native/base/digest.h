// A fast 128-bit hash, to know a file by its content. It is not cryptographic.
#pragma once

#include "base/bytes.h"

namespace ii {

struct Digest {
  uint64_t low = 0, high = 0;
  bool operator==(const Digest&) const = default;
};

// The decoded cache stores its results, so they must never change.
Digest digest_of(Bytes data, Digest seed = {});

}  // namespace ii
