#include "base/digest.h"

#include <bit>

namespace ii {
namespace {

// The first fractional bits of the square roots of 2, 3, 5 and so on.
constexpr uint64_t kRoots[] = {0x6A09E667F3BCC908, 0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B,
                               0xA54FF53A5F1D36F1, 0x510E527FADE682D1, 0x9B05688C2B3E6C1F,
                               0x1F83D9ABFB41BD6B, 0x5BE0CD19137E2179};

// Folds a full product, as wyhash does. The sums keep a factor of 0 from erasing the other.
inline uint64_t mix(uint64_t a, uint64_t b) {
  const unsigned __int128 product = static_cast<unsigned __int128>(a) * b;
  return (static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64)) + a +
         std::rotl(b, 23);
}

inline void absorb(const uint8_t* block, uint64_t (&lanes)[4]) {
#pragma GCC unroll 4
  for (int n = 0; n < 4; ++n) {
    lanes[n] = mix(load<uint64_t>(block + 16 * n) ^ kRoots[n],
                   load<uint64_t>(block + 16 * n + 8) ^ lanes[n]);
  }
}

}  // namespace

Digest digest_of(Bytes data, Digest seed) {
  uint64_t lanes[] = {kRoots[4] ^ seed.low, kRoots[5] ^ seed.high, kRoots[6] ^ data.size(),
                      kRoots[7]};
  for (; data.size() >= 64; data = data.subspan(64)) absorb(data.data(), lanes);
  uint8_t last[64] = {};
  if (!data.empty()) std::memcpy(last, data.data(), data.size());
  absorb(last, lanes);
  Digest digest{kRoots[0], kRoots[1]};
  for (const uint64_t lane : lanes) {
    digest = {mix(mix(lane, kRoots[2]), digest.low), mix(mix(lane, kRoots[3]), digest.high)};
  }
  return digest;
}

}  // namespace ii
