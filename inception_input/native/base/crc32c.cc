#include "base/crc32c.h"

#include <array>

#include "base/cpu.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#define II_CRC_TARGET __attribute__((target("sse4.2")))
#elif defined(__aarch64__) && defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#define II_CRC_TARGET
#endif

namespace ii {
namespace {

constexpr uint32_t kPolynomial = 0x82F63B78;
using Table = std::array<uint32_t, 256>;

constexpr uint32_t times_x(uint32_t value) { return value >> 1 ^ (value & 1 ? kPolynomial : 0); }

// kSlices[n][byte] is the checksum state after `byte` and n zero bytes.
constexpr auto kSlices = [] {
  std::array<Table, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t state = byte;
    for (Table& table : tables) {
      for (int bit = 0; bit < 8; ++bit) state = times_x(state);
      table[byte] = state;
    }
  }
  return tables;
}();

uint32_t update_in_software(uint32_t state, const uint8_t* data, size_t size) {
  for (; size >= 8; data += 8, size -= 8) {
    const uint64_t word = load<uint64_t>(data) ^ state;
    state = 0;
    for (int n = 0; n < 8; ++n) state ^= kSlices[7 - n][word >> 8 * n & 0xFF];
  }
  for (; size; ++data, --size) state = state >> 8 ^ kSlices[0][(state ^ *data) & 0xFF];
  return state;
}

#ifdef II_CRC_TARGET

// The instruction takes three cycles but can start every cycle, so three stripes run side by side.
constexpr size_t kStripe = 1024;

// Advances a state over one stripe of zeros, which is how the stripes are joined.
uint32_t skip_stripe(uint32_t state) {
  static const auto tables = [] {
    const std::array<uint8_t, kStripe> zeros{};
    std::array<Table, 4> result{};
    for (int n = 0; n < 4; ++n) {
      for (uint32_t byte = 0; byte < 256; ++byte) {
        result[n][byte] = update_in_software(byte << 8 * n, zeros.data(), kStripe);
      }
    }
    return result;
  }();
  return tables[0][state & 0xFF] ^ tables[1][state >> 8 & 0xFF] ^ tables[2][state >> 16 & 0xFF] ^
         tables[3][state >> 24];
}

II_CRC_TARGET inline uint32_t step(uint32_t state, const uint8_t* word) {
#if defined(__x86_64__)
  return static_cast<uint32_t>(_mm_crc32_u64(state, load<uint64_t>(word)));
#else
  return __crc32cd(state, load<uint64_t>(word));
#endif
}

II_CRC_TARGET uint32_t update_in_hardware(uint32_t state, const uint8_t* data, size_t size) {
  for (; size >= 3 * kStripe; data += 3 * kStripe, size -= 3 * kStripe) {
    uint32_t second = 0, third = 0;
    for (size_t at = 0; at < kStripe; at += 8) {
      state = step(state, data + at);
      second = step(second, data + kStripe + at);
      third = step(third, data + 2 * kStripe + at);
    }
    state = skip_stripe(skip_stripe(state) ^ second) ^ third;
  }
  for (; size >= 8; data += 8, size -= 8) state = step(state, data);
  return update_in_software(state, data, size);
}

#endif

}  // namespace

uint32_t crc32c(Bytes data, uint32_t crc) {
#if defined(__x86_64__)
  const auto update = simd() != Simd::kPortable ? update_in_hardware : update_in_software;
#elif defined(II_CRC_TARGET)
  const auto update = update_in_hardware;
#else
  const auto update = update_in_software;
#endif
  return ~update(~crc, data.data(), data.size());
}

}  // namespace ii
