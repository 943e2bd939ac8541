#include "jpeg/huffman.h"

#include <algorithm>

namespace ii {
namespace {

Symbol make_symbol(unsigned code_length, unsigned value, HuffmanTable::Kind kind) {
  const bool ac = kind != HuffmanTable::Kind::kDc;
  unsigned size = ac ? value & 15 : value;
  const unsigned zeros = value >> 4;
  if (size > (ac ? 10 : 11)) {  // More than 8-bit samples can need.
    return {static_cast<uint8_t>(code_length), Symbol::kInvalid, 0};
  }
  unsigned advance = 0;
  if (ac) advance = size == 0 && zeros != 15 ? Symbol::kEndOfBlock : zeros + 1;
  if (kind == HuffmanTable::Kind::kBand && advance == Symbol::kEndOfBlock) size = zeros;
  return {static_cast<uint8_t>(code_length + size), static_cast<uint8_t>(advance),
          static_cast<uint16_t>((1 << size) - 1)};
}

uint8_t sum(uint8_t a, uint8_t b) { return static_cast<uint8_t>(a + b); }

bool ends_block(Symbol symbol) { return symbol.advance > 16; }

}  // namespace

bool HuffmanTable::build(Bytes definition, Kind kind) {
  uint32_t code = 0, rank = 0;
  auto filled = symbols_.begin();
  rank_end_[0] = 0;
  for (unsigned length = 1; length <= 16; ++length) {
    const uint32_t count = definition[length - 1];
    code = 2 * code + count;
    if (code >= 1u << length) return false;  // The code of all ones is reserved.
    for (uint32_t n = 0; n < count; ++n, ++rank) {
      by_rank_[rank] = make_symbol(length, definition[16 + rank], kind);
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

bool AcTable::build(Bytes definition, bool with_runs) {
  if (!HuffmanTable::build(definition, Kind::kAc)) return false;
  build_pairs();
  if (with_runs) build_runs();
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
  Pair* out = pairs.data();
  for_each_code(kPairBits, [&](Symbol first, unsigned length) {
    const Pair alone{0, first.advance, first.bits, first};
    if (first.bits >= kPairBits || ends_block(first)) {
      out = std::fill_n(out, 1 << (kPairBits - length), alone);
      return;
    }
    Pair* const start = out;
    const unsigned room = kPairBits - first.bits, count = 1 << room;
    for_each_code(room, [&](Symbol next, unsigned next_length) {
      const Symbol both{sum(first.bits, next.bits), sum(first.advance, next.advance), next.mask};
      const Pair pair{0, first.advance, first.bits, both};
      out = std::fill_n(out, 1 << (room - next_length),
                        next.advance == Symbol::kInvalid ? alone : pair);
    });
    std::fill(out, start + count, alone);
    for (unsigned magnitude = first.mask + 1; magnitude-- > 0;) {
      for (unsigned n = 0; n < count; ++n) {
        Pair pair = start[n];
        pair.first_value = kValues[first.mask + magnitude];
        start[magnitude * count + n] = pair;
      }
    }
    out = start + (first.mask + 1) * count;
  });
  std::fill(out, pairs.data() + pairs.size(), Pair{});
  for (size_t n = 0; n < pairs.size(); ++n) pair_bits[n] = pairs[n].both.bits;
}

// The table for a look-up of n bits is made from those for fewer bits.
void AcTable::build_runs() {
  std::array<uint8_t, 1 << kRunBits> narrower_bits, narrower_advances;  // That for n is at 2^n.
  for (unsigned width = 1; width <= kRunBits; ++width) {
    const bool is_last = width == kRunBits;
    uint8_t* const bits = is_last ? run_bits.data() : &narrower_bits[1 << width];
    uint8_t* const advances = is_last ? run_advances.data() : &narrower_advances[1 << width];
    size_t at = 0;
    for_each_code(width, [&](Symbol first, unsigned length) {
      const size_t end = at + (1 << (width - length));
      if (first.bits < width && !ends_block(first)) {
        const size_t count = 1 << (width - first.bits);
        for (size_t n = 0; n < count; ++n) {
          const uint8_t rest = narrower_advances[count + n];
          const uint8_t fits = (rest & 127) < 48 ? 255 : 0;  // Lest the sum pass for an end.
          bits[at + n] = sum(first.bits, narrower_bits[count + n] & fits);
          advances[at + n] = sum(first.advance, rest & fits);
        }
        for (size_t done = count; at + done < end; done *= 2) {
          std::copy_n(bits + at, done, bits + at + done);
          std::copy_n(advances + at, done, advances + at + done);
        }
      } else {
        std::fill(bits + at, bits + end, first.bits);
        std::fill(advances + at, advances + end, first.advance);
      }
      at = end;
    });
    std::fill(bits + at, bits + (1 << width), 0);
    std::fill(advances + at, advances + (1 << width), 0);
  }
}

}  // namespace ii
