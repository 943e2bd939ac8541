// Huffman decoding of one 8x8 block of a sequential JPEG.
//
// Entropy decoding is most of the cost of a JPEG, and a crop needs few of the blocks that precede
// it. libjpeg-turbo can neither enter a scan in the middle nor pass over a block cheaply, so this
// step is ours. It is bound by the latency of one table look-up after another: hence the tables
// that take several symbols at a time, and the lack of branches on the data.
#pragma once

#include <array>

#include "base/bytes.h"

#define II_INLINE inline __attribute__((always_inline))

namespace ii {

// Reads bits from a scan with its stuffing removed. It checks no bounds: the caller pads the scan
// and looks at position() after each MCU.
class BitReader {
 public:
  BitReader() = default;
  II_INLINE BitReader(const uint8_t* scan, uint64_t position) : next_(scan + position / 8) {
    refill();
    drop(position % 8);
  }

  // Afterwards at least 56 bits are at hand.
  II_INLINE void refill() {
    bits_ |= __builtin_bswap64(load<uint64_t>(next_)) >> count_;
    next_ += (63 - count_) >> 3;
    count_ |= 56;
  }
  II_INLINE uint64_t peek(unsigned count) const { return bits_ >> (-count & 63); }  // count > 0
  II_INLINE void drop(unsigned count) {
    bits_ <<= count & 63;
    count_ -= count;
  }
  uint64_t position(const uint8_t* scan) const { return (next_ - scan) * uint64_t{8} - count_; }

 private:
  const uint8_t* next_ = nullptr;
  uint64_t bits_ = 0;
  unsigned count_ = 0;
};

// A code together with the magnitude bits that follow it.
struct Symbol {
  // Advances that leave the block. Sums tell them from each other and from an overlong run.
  static constexpr uint8_t kEndOfBlock = 128;
  static constexpr uint8_t kInvalid = 65;

  uint8_t bits;     // Of both, 30 at most. Zero in a look-up table where the code is too long.
  uint8_t advance;  // How far it moves along the zigzag.
  uint16_t mask;    // Of the magnitude.
};

// Tables are kept small: every entry is as likely as any other, so all must stay in the L1 cache.
class HuffmanTable {
 public:
  // In a progressive scan's band, the symbol that ends it has a magnitude: a count of blocks.
  enum class Kind { kDc, kAc, kBand };

  // Returns false for counts that make no prefix code.
  bool build(Bytes definition, Kind kind);

  // It needs kShortBits bits, and refills the reader.
  II_INLINE Symbol symbol(BitReader& reader) const {
    const Symbol found = symbols_[reader.peek(kShortBits)];
    reader.refill();
    return __builtin_expect(found.bits != 0, 1) ? found : long_symbol(reader.peek(16));
  }

  Symbol long_symbol(uint64_t sixteen_bits) const;

 protected:
  static constexpr unsigned kShortBits = 8;

  std::array<Symbol, 1 << kShortBits> symbols_;
  std::array<Symbol, 256> by_rank_;
  std::array<uint32_t, 17> code_end_;  // By length: one past the last code.
  std::array<uint32_t, 17> rank_end_;
};

// Each look-up waits for the length that the one before gave, and for nothing else. So the lengths
// have small arrays of their own. A length of 0 says that the code is too long for the look-up.
class AcTable : public HuffmanTable {
 public:
  static constexpr unsigned kPairBits = 10, kRunBits = 12;

  // For decoding: two symbols, of which the first lies wholly within the look-up, and the second
  // has the sums of both. A lone symbol comes second, after one that writes 0 to the same place.
  struct Pair {
    int16_t first_value;
    uint8_t first_advance, first_bits;
    Symbol both;
  };

  // Runs pay only if much of the scan is to be skipped.
  bool build(Bytes definition, bool with_runs);

  std::array<uint8_t, 1 << kPairBits> pair_bits;
  std::array<Pair, 1 << kPairBits> pairs;
  // For skipping: as many symbols as one look-up can see.
  std::array<uint8_t, 1 << kRunBits> run_bits, run_advances;

 private:
  void build_pairs();
  void build_runs();
  template <typename Visit>
  void for_each_code(unsigned longest, Visit visit) const;
};

// Where each step of the zigzag lies in a block. Steps past the end land on the DC coefficient,
// which is written last.
using Zigzag = std::array<uint8_t, 256>;

constexpr Zigzag make_zigzag(int row_stride) {
  Zigzag places{};
  int step = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int n = 0; n <= diagonal; ++n) {
      const int row = diagonal % 2 ? n : diagonal - n, column = diagonal - row;
      if (row < 8 && column < 8) places[step++] = static_cast<uint8_t>(row_stride * row + column);
    }
  }
  return places;
}

// The value of a magnitude, at the index mask + magnitude.
inline constexpr std::array<int16_t, 4096> kValues = [] {
  std::array<int16_t, 4096> values{};
  for (int mask = 1; mask < 2048; mask = 2 * mask + 1) {
    for (int bits = 0; bits <= mask; ++bits) {
      values[mask + bits] = static_cast<int16_t>(2 * bits > mask ? bits : bits - mask);
    }
  }
  return values;
}();

II_INLINE int16_t peek_value(const BitReader& reader, const Symbol& symbol) {
  const uint64_t mask = symbol.mask;
  return kValues[mask + (reader.peek(symbol.bits) & mask)];
}

// Adds the block's DC difference to `dc`. Returns the step of the zigzag, which is 0 if all is
// well.
II_INLINE unsigned take_dc(BitReader& reader, const HuffmanTable& table, int16_t& dc) {
  const Symbol symbol = table.symbol(reader);
  dc = static_cast<int16_t>(dc + peek_value(reader, symbol));
  reader.drop(symbol.bits);
  return symbol.advance;
}

II_INLINE bool ended_well(size_t step) { return (step == 63) | (step >= Symbol::kEndOfBlock); }

// Takes one or two symbols. Returns whether the block has ended, and then `step` tells how.
template <bool kRefills, bool kStores>
II_INLINE bool take_pair(BitReader& reader, const AcTable& table, const Zigzag& zigzag,
                         size_t& step, int16_t* block) {
  const size_t index = reader.peek(AcTable::kPairBits);
  const unsigned bits = table.pair_bits[index];
  if (kRefills) reader.refill();  // After the look-up, it is off the critical path.
  if (__builtin_expect(bits == 0, 0)) {
    reader.refill();
    const Symbol symbol = table.long_symbol(reader.peek(16));
    step += symbol.advance;
    if (kStores) block[zigzag[step]] = peek_value(reader, symbol);
    reader.drop(symbol.bits);
    reader.refill();
    return step >= 63;
  }
  const AcTable::Pair& pair = table.pairs[index];
  const size_t first_step = step + pair.first_advance;
  step += pair.both.advance;
  if (kStores) {
    const uint64_t mask = pair.both.mask;
    block[zigzag[first_step]] = pair.first_value;
    block[zigzag[step]] = kValues[mask + (reader.peek(bits) & mask)];
  }
  if (step >= 63) {
    // A full block has no end symbol, and the pair may have looked into the next block.
    const size_t overshot = -size_t{first_step >= 63};
    reader.drop(bits ^ ((bits ^ pair.first_bits) & overshot));
    step ^= (step ^ first_step) & overshot;
    return true;
  }
  reader.drop(bits);
  return false;
}

// Both return false if the block is invalid. `block` must hold zeros, if it is to be stored.
template <bool kStores>
II_INLINE bool decode_block(BitReader& reader, const HuffmanTable& dc_table,
                            const AcTable& ac_table, const Zigzag& zigzag, int16_t& dc,
                            int16_t* block) {
  static_assert(2 * (AcTable::kPairBits + 10) + AcTable::kPairBits <= 56);  // One refill does.
  if (take_dc(reader, dc_table, dc)) return false;
  size_t step = 0;
  while (!take_pair<true, kStores>(reader, ac_table, zigzag, step, block) &&
         !take_pair<false, kStores>(reader, ac_table, zigzag, step, block)) {
  }
  if (kStores) block[0] = dc;
  return ended_well(step);
}

II_INLINE bool skip_block(BitReader& reader, const HuffmanTable& dc_table, const AcTable& ac_table,
                          int16_t& dc) {
  if (take_dc(reader, dc_table, dc)) return false;
  size_t step = 0;
  while (true) {
    const size_t index = reader.peek(AcTable::kRunBits);
    unsigned bits = ac_table.run_bits[index];
    size_t next = step + ac_table.run_advances[index];
    reader.refill();
    if (__builtin_expect(bits == 0, 0)) {
      const Symbol symbol = ac_table.long_symbol(reader.peek(16));
      bits = symbol.bits;
      next = step + symbol.advance;
    }
    if (next >= 63) {
      if (next != 63 && next - Symbol::kEndOfBlock >= 63) break;  // It overshot, as above.
      reader.drop(bits);
      return true;
    }
    step = next;
    reader.drop(bits);
  }
  while (step < 63) {
    const Symbol symbol = ac_table.symbol(reader);
    step += symbol.advance;
    reader.drop(symbol.bits);
  }
  return ended_well(step);
}

}  // namespace ii
