#include "jpeg/progressive.h"

#include <bit>

#include "base/cpu.h"
#include "jpeg/huffman.h"
#include "jpeg/scan_bytes.h"

namespace ii {
namespace {

using Plane = ProgressiveCoefficients::Plane;

constexpr Zigzag kZigzag = make_zigzag(8);

// For each byte, the places of its set bits, one to a byte.
constexpr auto kPlaces = [] {
  std::array<uint64_t, 256> places{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 7; bit >= 0; --bit) {
      if (byte >> bit & 1) places[byte] = places[byte] << 8 | bit;
    }
  }
  return places;
}();

// Writes the places of the set bits, and returns their number.
II_INLINE size_t list_bits(uint64_t bits, uint8_t (&places)[64]) {
  size_t count = 0;
#pragma GCC unroll 8
  for (uint64_t first = 0; first < 64; first += 8) {
    const uint8_t byte = static_cast<uint8_t>(bits >> first);
    store(places + count, kPlaces[byte] + first * 0x0101010101010101);
    count += std::popcount(byte);
  }
  return count;
}

// One scan, on its way through the blocks. Its methods return false at anything irregular.
class ScanWalk {
 public:
  II_INLINE ScanWalk(const JpegScan& scan, const ScanBytes& bytes, const HuffmanTable* tables)
      : scan_(scan), bytes_(bytes), tables_(tables) {
    enter_interval();
  }

  // For a scan of DC values, which may have several components.
  II_INLINE bool walk_mcus(const JpegHeader& header, const Plane* planes, int rows) {
    const bool is_alone = scan_.num_components == 1;
    const Size size =
        is_alone ? planes[scan_.components[0]].walked : Size{rows, header.mcu_columns()};
    for (int row = 0; row < size.height; ++row) {
      for (int column = 0; column < size.width; ++column) {
        if (!start_mcu()) return false;
        for (int n = 0; n < scan_.num_components; ++n) {
          const JpegComponent& component = header.components[scan_.components[n]];
          const int down = is_alone ? 1 : component.down, across = is_alone ? 1 : component.across;
          for (int y = row * down; y < (row + 1) * down; ++y) {
            for (int x = column * across; x < (column + 1) * across; ++x) {
              if (!add_dc(n, block_at(planes[scan_.components[n]], y, x))) return false;
            }
          }
        }
        if (has_overrun()) return false;
      }
    }
    return true;
  }

  // For a scan of a band of one component.
  template <bool kRefines>
  II_INLINE bool walk_blocks(const Plane plane) {
    uint64_t* map = plane.maps;
    for (int y = 0; y < plane.walked.height; ++y) {
      for (int x = 0; x < plane.walked.width; ++x, ++map) {
        if (!start_mcu()) return false;
        if (empty_blocks_ && !(*map & band_)) {
          --empty_blocks_;
          continue;
        }
        int16_t* const block = block_at(plane, y, x);
        const bool is_valid = block ? take_band<kRefines, true>(*map, block)
                                    : take_band<kRefines, false>(*map, block);
        if (!is_valid || has_overrun()) return false;
      }
    }
    return true;
  }

 private:
  static II_INLINE int16_t* block_at(const Plane& plane, int y, int x) {
    const int row = y - plane.window.y, column = x - plane.window.x;
    if (row < 0 || static_cast<unsigned>(column) >= static_cast<unsigned>(plane.window.width))
      return nullptr;
    return plane.blocks + 64 * (static_cast<size_t>(row) * plane.window.width + column);
  }

  II_INLINE bool has_overrun() const { return reader_.position(bytes_.data) > last_bit_; }

  II_INLINE void enter_interval() {
    const std::vector<uint32_t>& starts = bytes_.interval_starts;
    reader_ = BitReader(bytes_.data, uint64_t{8} * starts[interval_++]);
    last_bit_ = interval_ < starts.size() ? uint64_t{8} * starts[interval_] : bytes_.bits;
    mcus_left_ = scan_.restart_interval ? scan_.restart_interval : UINT32_MAX;
    empty_blocks_ = 0;
    dc_ = {};
  }

  II_INLINE bool start_mcu() {
    if (__builtin_expect(!mcus_left_, 0)) {
      if (interval_ == bytes_.interval_starts.size() ||
          reader_.position(bytes_.data) + 8 <= last_bit_) {
        return false;
      }
      enter_interval();
    }
    --mcus_left_;
    return true;
  }

  II_INLINE bool add_dc(int n, int16_t* block) {
    int value;
    if (scan_.refines) {
      reader_.refill();
      value = static_cast<int>(reader_.peek(1));
      reader_.drop(1);
    } else {
      int16_t dc = dc_[n];
      if (take_dc(reader_, tables_[n], dc)) return false;
      value = dc_[n] = dc;
    }
    if (block) block[0] = static_cast<int16_t>(block[0] | value * unit_);
    return true;
  }

  // The symbol that ends a band also counts the blocks, this one included, that have no new value.
  II_INLINE void end_band(Symbol symbol) {
    empty_blocks_ =
        symbol.mask + 1 + static_cast<uint32_t>(reader_.peek(symbol.bits) & symbol.mask);
    reader_.drop(symbol.bits);
  }

  template <bool kRefines, bool kStores>
  II_INLINE bool take_band(uint64_t& map, int16_t* block) {
    return kRefines ? refine_band<kStores>(map, block) : start_band<kStores>(map, block);
  }

  template <bool kStores>
  II_INLINE bool start_band(uint64_t& map, int16_t* block) {
    uint64_t found = map;
    size_t step = first_step_ - 1;
    do {
      const Symbol symbol = tables_->symbol(reader_);
      if (symbol.advance > 16) {
        if (symbol.advance == Symbol::kInvalid) return false;
        end_band(symbol);
        --empty_blocks_;
        break;
      }
      step += symbol.advance;
      if (kStores) block[kZigzag[step]] = static_cast<int16_t>(peek_value(reader_, symbol) * unit_);
      found |= uint64_t{symbol.mask & 1u} << step % 64;
      reader_.drop(symbol.bits);
    } while (step < last_step_);
    map = found;
    return step <= last_step_;
  }

  // Appends `count` bits to `bits`. The reader must have been refilled before the last symbol.
  II_INLINE void take_bits(unsigned count, uint64_t& bits) {
    for (; __builtin_expect(count > 31, 0); count -= 31) {
      bits = bits << 31 | reader_.peek(31);
      reader_.drop(31);
      reader_.refill();
    }
    bits = bits << count | reader_.peek(count + 1) >> 1;
    reader_.drop(count);
  }

  // A symbol skips some zeros and may set the next one. A bit for each older value that it passes
  // follows it, and says whether that value grows.
  template <bool kStores>
  II_INLINE bool refine_band(uint64_t& map, int16_t* block) {
    uint64_t older = map & band_, found = map, grows = 0;
    size_t next = first_step_;
    if (!empty_blocks_) {
      uint8_t zeros[64];
      const size_t count = list_bits(~map & band_, zeros);
      for (size_t passed = 0; next <= last_step_;) {
        const Symbol symbol = tables_->symbol(reader_);
        if ((passed += symbol.advance) > count || symbol.mask > 1) {
          if (symbol.advance != Symbol::kEndOfBlock) return false;
          end_band(symbol);
          break;
        }
        const size_t step = zeros[passed - 1];
        if (kStores)
          block[kZigzag[step]] = static_cast<int16_t>(peek_value(reader_, symbol) * unit_);
        reader_.drop(symbol.bits);
        take_bits(static_cast<unsigned>(step + 1 - next - symbol.advance), grows);
        found |= uint64_t{symbol.mask} << step;
        next = step + 1;
      }
    }
    if (empty_blocks_) {
      --empty_blocks_;
      reader_.refill();
      take_bits(std::popcount(older >> next), grows);
    }
    map = found;
    for (; kStores && grows; grows >>= 1) {
      const int step = 63 - std::countl_zero(older);
      older ^= uint64_t{1} << step;
      int16_t& value = block[kZigzag[step]];
      value =
          static_cast<int16_t>(value + (value >> 15 | 1) * (unit_ & -static_cast<int>(grows & 1)));
    }
    return true;
  }

  const JpegScan& scan_;
  const ScanBytes& bytes_;
  const HuffmanTable* const tables_;
  const size_t first_step_ = scan_.first_step, last_step_ = scan_.last_step;
  const uint64_t band_ = (uint64_t{2} << last_step_) - (uint64_t{1} << first_step_);
  const int unit_ = 1 << scan_.low_bit;

  BitReader reader_;
  size_t interval_ = 0;    // The next one.
  uint64_t last_bit_ = 0;  // Of this one.
  uint32_t mcus_left_ = 0, empty_blocks_ = 0;
  std::array<int16_t, 3> dc_{};
};

II_INLINE bool decode_scan(const JpegHeader& header, const JpegScan& scan, const Plane* planes,
                           int mcu_rows) {
  thread_local ScanBytes bytes;
  if (!bytes.unstuff(scan.data, scan.restart_interval) || !bytes.took_all) return false;
  HuffmanTable tables[3];
  const auto kind = scan.first_step ? HuffmanTable::Kind::kBand : HuffmanTable::Kind::kDc;
  for (int n = 0; n < 3 && !scan.tables[n].empty(); ++n) {
    if (!tables[n].build(scan.tables[n], kind)) return false;
  }
  if (!scan.first_step) return ScanWalk(scan, bytes, tables).walk_mcus(header, planes, mcu_rows);
  const Plane& plane = planes[scan.components[0]];
  return scan.refines ? ScanWalk(scan, bytes, tables).walk_blocks<true>(plane)
                      : ScanWalk(scan, bytes, tables).walk_blocks<false>(plane);
}

#if defined(__x86_64__)
// Every processor with AVX2 has these.
__attribute__((target("bmi,bmi2,lzcnt,movbe,popcnt"))) bool decode_scan_with_bmi2(
    const JpegHeader& header, const JpegScan& scan, const Plane* planes, int mcu_rows) {
  return decode_scan(header, scan, planes, mcu_rows);
}
#endif

bool decode_scan_at_best(const JpegHeader& header, const JpegScan& scan, const Plane* planes,
                         int mcu_rows) {
#if defined(__x86_64__)
  if (simd() != Simd::kPortable) return decode_scan_with_bmi2(header, scan, planes, mcu_rows);
#endif
  return decode_scan(header, scan, planes, mcu_rows);
}

size_t area(int height, int width) { return static_cast<size_t>(height) * width; }

}  // namespace

bool ProgressiveCoefficients::open(Window mcus) {
  const std::vector<JpegScan> scans = list_progressive_scans(header_);
  if (scans.empty()) return false;
  thread_local std::array<Scratch<int16_t>, 3> blocks;
  thread_local std::array<Scratch<uint64_t>, 3> maps;
  for (int n = 0; n < header_.num_components; ++n) {
    const int down = header_.components[n].down, across = header_.components[n].across;
    Plane& plane = planes_[n];
    plane.window = {mcus.y * down, mcus.x * across, mcus.height * down, mcus.width * across};
    plane.walked = {std::min(ceil_div(header_.height * down, header_.mcu_height),
                             plane.window.y + plane.window.height),
                    ceil_div(header_.width * across, header_.mcu_width)};
    const size_t values = 64 * area(plane.window.height, plane.window.width);
    const size_t walked = area(plane.walked.height, plane.walked.width);
    std::fill_n(plane.blocks = blocks[n].reserve(values), values, 0);
    std::fill_n(plane.maps = maps[n].reserve(walked), walked, 0);
  }
  return std::ranges::all_of(scans, [&](const JpegScan& scan) {
    return decode_scan_at_best(header_, scan, planes_.data(), mcus.y + mcus.height);
  });
}

bool ProgressiveCoefficients::read(int number, const CoefficientRow& row) {
  const size_t group = row.is_grouped ? kBlockGroup : 1;
  for (int n = 0; n < header_.num_components; ++n) {
    const int down = header_.components[n].down;
    const size_t width = row.across[n];
    const int16_t* from = planes_[n].blocks + 64 * width * down * number;
    for (int y = 0; y < down; ++y) {
      for (size_t x = 0; x < width; ++x, from += 64) {
        int16_t* const to = row.blocks[n] + y * row.stride[n] + 64 * x - 56 * (x & (group - 1));
        for (size_t line = 0; line < 8; ++line)
          std::memcpy(to + 8 * group * line, from + 8 * line, 16);
      }
    }
  }
  return true;
}

}  // namespace ii
