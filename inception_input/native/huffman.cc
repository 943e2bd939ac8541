#include "huffman.h"

#include <algorithm>

namespace ii {
namespace {

using Symbol = HuffmanTable::Symbol;

constexpr Symbol kInvalidSymbol{1, HuffmanTable::kInvalid, 0};

Symbol make_symbol(unsigned code_length, unsigned value, bool ac) {
  const unsigned size = ac ? value & 15 : value, zeros = value >> 4;
  if (size > (ac ? 10 : 11)) return kInvalidSymbol;  // More than 8-bit samples can need.
  unsigned advance = 0;
  if (ac) advance = size == 0 && zeros != 15 ? HuffmanTable::kEndOfBlock : zeros + 1;
  return {static_cast<uint8_t>(code_length + size), static_cast<uint8_t>(advance),
          static_cast<uint16_t>((1 << size) - 1)};
}

}  // namespace

bool HuffmanTable::build(Bytes definition, bool ac) {
  uint32_t code = 0, rank = 0;
  auto filled = symbols_.begin();
  for (unsigned length = 1; length <= 16; ++length) {
    const uint32_t count = definition[length - 1];
    code = 2 * code + count;
    if (code >= 1u << length) return false;  // The code of all ones is reserved.
    for (uint32_t n = 0; n < count; ++n, ++rank) {
      by_rank_[rank] = make_symbol(length, definition[16 + rank], ac);
      if (length <= kLookupBits) {
        filled = std::fill_n(filled, 1 << (kLookupBits - length), by_rank_[rank]);
      }
    }
    code_end_[length] = code;
    rank_end_[length] = rank;
  }
  std::fill(filled, symbols_.end(), Symbol{});
  return true;
}

bool HuffmanTable::build_ac(Bytes definition) {
  if (!build(definition, true)) return false;
  for (unsigned seen = 0; seen < runs_.size(); ++seen) {
    Run run{symbols_[seen].bits, symbols_[seen].advance, 0, 0};
    while (run.bits != 0 && run.bits < kLookupBits && run.advance < 48) {
      const Symbol next = symbols_[(seen << run.bits) & (runs_.size() - 1)];
      // The next code must lie within the look-up. Its magnitude need not.
      const unsigned code_end = run.bits + next.bits - (31 - __builtin_clz(next.mask + 1u));
      if (next.bits == 0 || next.advance == kInvalid || code_end > kLookupBits) break;
      run = {static_cast<uint8_t>(run.bits + next.bits),
             static_cast<uint8_t>(run.advance + next.advance), run.advance, 0};
    }
    runs_[seen] = run;
  }
  return true;
}

Symbol HuffmanTable::long_symbol(uint64_t sixteen_bits) const {
  for (unsigned length = kLookupBits + 1; length <= 16; ++length) {
    const uint32_t code = static_cast<uint32_t>(sixteen_bits >> (16 - length));
    if (code < code_end_[length]) return by_rank_[rank_end_[length] - (code_end_[length] - code)];
  }
  return kInvalidSymbol;
}

}  // namespace ii
