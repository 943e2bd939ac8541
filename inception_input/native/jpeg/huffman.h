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

  uint8_t bits;     // Of both, 27 at most. Zero in a look-up table where the code is too long.
  uint8_t advance;  // How far it moves along the zigzag.
  uint16_t mask;    // Of the magnitude.
};

// Tables are kept small: every entry is as likely as any other, so all must stay in the L1 cache.
class HuffmanTable {
 public:
  // Returns false for counts that make no prefix code.
  bool build(Bytes definition, bool ac);

  II_INLINE Symbol symbol(const BitReader& reader) const {
    const Symbol found = symbols_[reader.peek(kShortBits)];
    return __builtin_expect(found.bits != 0, 1) ? found : long_symbol(reader.peek(16));
  }

 protected:
  static constexpr unsigned kShortBits = 8;

  Symbol long_symbol(uint64_t sixteen_bits) const;

  std::array<Symbol, 1 << kShortBits> symbols_;
  std::array<Symbol, 256> by_rank_;
  std::array<uint32_t, 17> code_end_;  // By length: one past the last code.
  std::array<uint32_t, 17> rank_end_;
};

class AcTable : public HuffmanTable {
 public:
  // For decoding: two symbols, the second with the sums of both. A lone symbol stands twice.
  struct Pair {
    Symbol first, both;
  };
  // For skipping: as many symbols as one look-up can see.
  struct Run {
    uint8_t bits, advance;
  };

  bool build(Bytes definition);

  II_INLINE const Pair* pair(const BitReader& reader, Pair& spare) const {
    const Pair* found = &pairs_[reader.peek(kPairBits)];
    if (__builtin_expect(found->both.bits != 0, 1)) return found;
    spare.first = spare.both = long_symbol(reader.peek(16));
    return &spare;
  }

  II_INLINE const Run* run(const BitReader& reader, Run& spare) const {
    const Run* found = &runs_[reader.peek(kRunBits)];
    if (__builtin_expect(found->bits != 0, 1)) return found;
    const Symbol single = long_symbol(reader.peek(16));
    spare = {single.bits, single.advance};
    return &spare;
  }

 private:
  static constexpr unsigned kPairBits = 10, kRunBits = 12;

  void build_pairs();
  void build_runs();
  template <typename Visit>
  void for_each_code(unsigned longest, Visit visit) const;

  std::array<Pair, 1 << kPairBits> pairs_;
  std::array<Run, 1 << kRunBits> runs_;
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
  reader.refill();
  const Symbol symbol = table.symbol(reader);
  dc = static_cast<int16_t>(dc + peek_value(reader, symbol));
  reader.drop(symbol.bits);
  return symbol.advance;
}

II_INLINE bool ended_well(size_t step) { return (step == 63) | (step >= Symbol::kEndOfBlock); }

// Both return false if the block is invalid. They look a symbol up before they refill, which keeps
// the refill off the critical path. `block` must hold zeros.
II_INLINE bool decode_block(BitReader& reader, const HuffmanTable& dc_table,
                            const AcTable& ac_table, const Zigzag& zigzag, int16_t& dc,
                            int16_t* block) {
  if (take_dc(reader, dc_table, dc)) return false;
  AcTable::Pair spare;
  for (size_t step = 0;;) {
    const AcTable::Pair& pair = *ac_table.pair(reader, spare);
    reader.refill();
    const unsigned bits = pair.both.bits;
    const size_t first_step = step + pair.first.advance;
    step += pair.both.advance;
    const int16_t first = peek_value(reader, pair.first), second = peek_value(reader, pair.both);
    block[zigzag[first_step]] = first;
    block[zigzag[step]] = second;
    if (step >= 63) {
      // A full block has no end symbol, and the pair may have looked into the next block.
      const bool overshot = first_step >= 63;
      reader.drop(overshot ? pair.first.bits : bits);
      block[0] = dc;
      return ended_well(overshot ? first_step : step);
    }
    reader.drop(bits);
  }
}

II_INLINE bool skip_block(BitReader& reader, const HuffmanTable& dc_table, const AcTable& ac_table,
                          int16_t& dc) {
  if (take_dc(reader, dc_table, dc)) return false;
  AcTable::Run spare;
  size_t step = 0;
  while (true) {
    const AcTable::Run& run = *ac_table.run(reader, spare);
    reader.refill();
    const size_t next = step + run.advance;
    if (next >= 63) {
      if (next != 63 && next - Symbol::kEndOfBlock >= 63) break;  // It overshot, as above.
      reader.drop(run.bits);
      return true;
    }
    step = next;
    reader.drop(run.bits);
  }
  while (step < 63) {
    reader.refill();
    const Symbol symbol = ac_table.symbol(reader);
    step += symbol.advance;
    reader.drop(symbol.bits);
  }
  return ended_well(step);
}

}  // namespace ii
