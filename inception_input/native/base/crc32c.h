// CRC-32C, the checksum of TFRecord files.
#pragma once

#include "base/bytes.h"

namespace ii {

// Pass an earlier result as `crc` to go on from it.
uint32_t crc32c(Bytes data, uint32_t crc = 0);

// The form in which TFRecord stores a checksum.
inline uint32_t masked_crc32c(Bytes data) {
  const uint32_t crc = crc32c(data);
  return (crc >> 15 | crc << 17) + 0xA282EAD8u;
}

}  // namespace ii
