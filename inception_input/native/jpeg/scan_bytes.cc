#include "jpeg/scan_bytes.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "base/cpu.h"

namespace ii {
namespace {

// More than ten blocks of 64 symbols of 27 bits, the most that one MCU can read past the end.
constexpr size_t kPadding = 2304;
constexpr size_t kLongestScan = size_t{1} << 28;  // So that a bit position fits 32 bits.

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

bool ScanBytes::unstuff(Bytes rest, bool has_restarts, size_t wanted) {
  if (rest.size() > kLongestScan) return false;
  uint8_t* const scan = buffer_.reserve(rest.size() + kPadding);
  size_t size = 0;
  interval_starts.assign(1, 0);
  while (size < wanted) {
#if defined(__x86_64__)
    if (simd() == Simd::kAvx512) unstuff_up_to_marker(rest, scan, size, wanted);
#endif
    if (rest.empty()) break;
    const auto* found = static_cast<const uint8_t*>(std::memchr(rest.data(), 0xFF, rest.size()));
    const size_t plain = found ? found - rest.data() : rest.size();
    std::memcpy(scan + size, rest.data(), plain);
    size += plain;
    rest = rest.subspan(plain);
    if (rest.size() < 2) break;
    if (rest[1] == 0) {
      scan[size++] = 0xFF;
    } else if (has_restarts && rest[1] == 0xD0 + (interval_starts.size() - 1) % 8) {
      interval_starts.push_back(static_cast<uint32_t>(size));
    } else {
      break;
    }
    rest = rest.subspan(2);
  }
  std::memset(scan + size, 0, kPadding);
  data = scan;
  bits = uint64_t{8} * size;
  took_all = rest.empty();
  return true;
}

}  // namespace ii
