#include "jpeg/huffman.h"

#include <algorithm>

namespace ii {
namespace {

Symbol make_symbol(unsigned code_length, unsigned value, bool ac) {
  const unsigned size = ac ? value & 15 : value, zeros = value >> 4;
  if (size > (ac ? 10 : 11)) {  // More than 8-bit samples can need.
    return {static_cast<uint8_t>(code_length), Symbol::kInvalid, 0};
  }
  unsigned advance = 0;
  if (ac) advance = size == 0 && zeros != 15 ? Symbol::kEndOfBlock : zeros + 1;
  return {static_cast<uint8_t>(code_length + size), static_cast<uint8_t>(advance),
          static_cast<uint16_t>((1 << size) - 1)};
}

uint8_t sum(uint8_t a, uint8_t b) { return static_cast<uint8_t>(a + b); }

bool ends_block(Symbol symbol) { return symbol.advance > 16; }

}  // namespace

bool HuffmanTable::build(Bytes definition, bool ac) {
  uint32_t code = 0, rank = 0;
  auto filled = symbols_.begin();
  rank_end_[0] = 0;
  for (unsigned length = 1; length <= 16; ++length) {
    const uint32_t count = definition[length - 1];
    code = 2 * code + count;
    if (code >= 1u << length) return false;  // The code of all ones is reserved.
    for (uint32_t n = 0; n < count; ++n, ++rank) {
      by_rank_[rank] = make_symbol(length, definition[16 + rank], ac);
      if (length <= kShortBits) {
        filled = std::fill_n(filled, 1 << (kShortBits - length), by_rank_[rank]);
      }
    }
    code_end_[length] = code;
    rank_end_[length] = rank;
  }
  std::fill(filled, symbols_.end(), Symbol{});
  return true;
}

Symbol HuffmanTable::long_symbol(uint64_t sixteen_bits) const {
  for (unsigned length = kShortBits + 1; length <= 16; ++length) {
    const uint32_t code = static_cast<uint32_t>(sixteen_bits >> (16 - length));
    if (code < code_end_[length]) return by_rank_[rank_end_[length] - (code_end_[length] - code)];
  }
  return {1, Symbol::kInvalid, 0};
}

bool AcTable::build(Bytes definition) {
  if (!HuffmanTable::build(definition, true)) return false;
  build_pairs();
  build_runs();
  return true;
}

// Calls visit(symbol, code length) in the order of the codes, which is that of a look-up table.
template <typename Visit>
void AcTable::for_each_code(unsigned longest, Visit visit) const {
  for (unsigned length = 1; length <= longest; ++length) {
    for (uint32_t rank = rank_end_[length - 1]; rank < rank_end_[length]; ++rank) {
      visit(by_rank_[rank], length);
    }
  }
}

// In both tables the last symbol's code must lie within the look-up. Its magnitude need not.

void AcTable::build_pairs() {
  Pair* out = pairs_.data();
  for_each_code(kPairBits, [&](Symbol first, unsigned length) {
    Pair* const start = out;
    if (first.bits < kPairBits && !ends_block(first)) {
      const unsigned room = kPairBits - first.bits;
      for_each_code(room, [&](Symbol next, unsigned next_length) {
        const Symbol both{sum(first.bits, next.bits), sum(first.advance, next.advance), next.mask};
        const Pair pair{first, next.advance == Symbol::kInvalid ? first : both};
        out = std::fill_n(out, 1 << (room - next_length), pair);
      });
      std::fill(out, start + (1 << room), Pair{first, first});
      out = start + (1 << room);
      for (unsigned n = 0; n < first.mask; ++n) out = std::copy_n(start, 1 << room, out);
    } else {
      out = std::fill_n(out, 1 << (kPairBits - length), Pair{first, first});
    }
  });
  std::fill(out, pairs_.data() + pairs_.size(), Pair{});
}

// The table for a look-up of n bits is made from those for fewer bits.
void AcTable::build_runs() {
  std::array<Run, 1 << kRunBits> narrower;  // The table for n bits starts at 2^n.
  for (unsigned width = 1; width <= kRunBits; ++width) {
    Run* out = width == kRunBits ? runs_.data() : &narrower[1 << width];
    Run* const end = out + (1 << width);
    for_each_code(width, [&](Symbol first, unsigned length) {
      if (first.bits < width && !ends_block(first)) {
        const unsigned count = 1 << (width - first.bits);
        const Run* const start = out;
        for (const Run rest : std::span(&narrower[count], count)) {
          const bool fits = (rest.advance & 127) < 48;  // Lest the sum pass for an end.
          *out++ = {sum(first.bits, fits ? rest.bits : 0),
                    sum(first.advance, fits ? rest.advance : 0)};
        }
        for (unsigned n = 0; n < first.mask; ++n) out = std::copy_n(start, count, out);
      } else {
        out = std::fill_n(out, 1 << (width - length), Run{first.bits, first.advance});
      }
    });
    std::fill(out, end, Run{});
  }
}

}  // namespace ii
