// Huffman decoding of one 8x8 block of a sequential JPEG.
//
// Entropy decoding is most of the cost of a JPEG, and a crop needs few of the blocks that precede
// it. libjpeg-turbo can neither enter a scan in the middle nor pass over a block cheaply, so this
// step is ours. It is bound by the latency of one table look-up after another: hence the tables
// that take several symbols at a time, and the lack of branches on the data.
#pragma once

#include <array>

#include "bytes.h"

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

class HuffmanTable {
 public:
  // A code together with the magnitude bits that follow it.
  struct Symbol {
    uint8_t bits;     // Of both, 27 at most. Zero in the table where the code is a long one.
    uint8_t advance;  // How far it moves along the zigzag.
    uint16_t mask;    // Of the magnitude.
  };
  // As many AC symbols as one look-up can see.
  struct Run {
    uint8_t bits;
    uint8_t advance;
    uint8_t advance_before_last;
    uint8_t unused;
  };

  // Advances that leave the block. Sums tell them from each other and from an overlong run.
  static constexpr uint8_t kEndOfBlock = 128;
  static constexpr uint8_t kInvalid = 65;

  // Both return false for counts that make no prefix code.
  bool build_dc(Bytes definition) { return build(definition, false); }
  bool build_ac(Bytes definition);

  II_INLINE Symbol symbol(const BitReader& reader) const {
    const Symbol found = symbols_[reader.peek(kLookupBits)];
    return __builtin_expect(found.bits != 0, 1) ? found : long_symbol(reader.peek(16));
  }

  II_INLINE Run run(const BitReader& reader) const {
    const Run found = runs_[reader.peek(kLookupBits)];
    if (__builtin_expect(found.bits != 0, 1)) return found;
    const Symbol single = long_symbol(reader.peek(16));
    return {single.bits, single.advance, 0, 0};
  }

 private:
  static constexpr unsigned kLookupBits = 11;

  bool build(Bytes definition, bool ac);
  Symbol long_symbol(uint64_t sixteen_bits) const;

  std::array<Symbol, 1 << kLookupBits> symbols_;
  std::array<Run, 1 << kLookupBits> runs_;
  std::array<Symbol, 256> by_rank_;
  std::array<uint32_t, 17> code_end_;  // By length: one past the last code.
  std::array<uint32_t, 17> rank_end_;
};

// Where each step of the zigzag lies in a block. Steps past the end land on the DC coefficient,
// which is written last.
inline constexpr std::array<uint8_t, 256> kZigzag = [] {
  std::array<uint8_t, 256> places{};
  int step = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int n = 0; n <= diagonal; ++n) {
      const int row = diagonal % 2 ? n : diagonal - n, column = diagonal - row;
      if (row < 8 && column < 8) places[step++] = static_cast<uint8_t>(8 * row + column);
    }
  }
  return places;
}();

II_INLINE int16_t take_value(BitReader& reader, HuffmanTable::Symbol symbol) {
  const int magnitude = static_cast<int>(reader.peek(symbol.bits) & symbol.mask);
  reader.drop(symbol.bits);
  const int negative = (2 * magnitude - symbol.mask) >> 31;
  return static_cast<int16_t>(magnitude - (negative & symbol.mask));
}

II_INLINE bool ended_well(unsigned step) { return (step == 63) | (step >= HuffmanTable::kEndOfBlock); }

// Both add the block's DC difference to `dc`, and return false if the block is invalid.
// `block` must hold zeros.
II_INLINE bool decode_block(BitReader& reader, const HuffmanTable& dc_table,
                            const HuffmanTable& ac_table, int16_t& dc, int16_t* block) {
  reader.refill();
  const HuffmanTable::Symbol first = dc_table.symbol(reader);
  dc = static_cast<int16_t>(dc + take_value(reader, first));
  unsigned step = first.advance;
  const auto next = [&]() __attribute__((always_inline)) {
    const HuffmanTable::Symbol symbol = ac_table.symbol(reader);
    step += symbol.advance;
    block[kZigzag[step]] = take_value(reader, symbol);
    return step < 63;
  };
  if (step == 0) {
    while (next()) {
      reader.refill();  // Enough for two symbols.
      if (!next()) break;
    }
  }
  block[0] = dc;
  return ended_well(step);
}

II_INLINE bool skip_block(BitReader& reader, const HuffmanTable& dc_table,
                          const HuffmanTable& ac_table, int16_t& dc) {
  reader.refill();
  const HuffmanTable::Symbol first = dc_table.symbol(reader);
  dc = static_cast<int16_t>(dc + take_value(reader, first));
  unsigned step = first.advance;
  HuffmanTable::Run run = ac_table.run(reader);
  reader.refill();
  while (step + run.advance < 63) {
    step += run.advance;
    reader.drop(run.bits);
    run = ac_table.run(reader);  // Before the refill, which so stays off the critical path.
    reader.refill();
  }
  if (step + run.advance_before_last < 63) {
    reader.drop(run.bits);
    return ended_well(step + run.advance);
  }
  // A full block has no end symbol, and the run has looked into the next block.
  while (step < 63) {
    reader.refill();
    const HuffmanTable::Symbol symbol = ac_table.symbol(reader);
    step += symbol.advance;
    reader.drop(symbol.bits);
  }
  return ended_well(step);
}

}  // namespace ii
