#include "jpeg/packed_rows.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#ifndef II_ISA
#define II_ISA portable
#endif

namespace ii::II_ISA {
namespace {

// The bits of each value of a line, in hexadecimal: for a block's first line, and for the others.
// They are ordered by size, and were fitted to photos of qualities 75 to 100.
constexpr uint32_t kFirstWidths[] = {
    0x00000000, 0x33200000, 0x53000000, 0x65410000, 0x44332000, 0x75220000, 0x86532000, 0x65443200,
    0x87654200, 0x76543322, 0x98754322, 0x76665433, 0xA9765443, 0xA9886654, 0xBA997765, 0xCCCCCCCC};
constexpr uint32_t kOtherWidths[] = {
    0x00000000, 0x23210000, 0x42200000, 0x53000000, 0x22222222, 0x44332000, 0x64420000, 0x54432222,
    0x86532000, 0x65443200, 0x55444433, 0x75444332, 0x87654433, 0x66666666, 0xA9877555, 0xCCCCCCCC};

typedef uint8_t Octets __attribute__((vector_size(16)));
typedef uint16_t Words __attribute__((vector_size(16)));
typedef int16_t SignedWords __attribute__((vector_size(16)));
typedef uint32_t Pairs __attribute__((vector_size(16)));
typedef uint64_t Halves __attribute__((vector_size(16)));

constexpr uint8_t kNowhere = 0x80;

// A value is taken from the two bytes that hold it, raised to their top, and lowered with its sign.
struct alignas(64) Unpacking {
  uint8_t places[16];
  uint16_t raise[8];
  int16_t lower[8];  // A factor of which the upper half is kept.
  size_t bytes;
};

// Values are joined to pairs, whose bytes are then moved: first the even pairs', then the odd
// ones'.
struct alignas(64) Packing {
  uint16_t masks[8], factors[8];
  uint8_t places[2][16];
};

struct Patterns {
  Unpacking unpacking[16];
  Packing packing[16];
  uint16_t fitting[4][256];  // For each pair of values, by their widths: a bit for each pattern.
};

constexpr Patterns make_patterns(const uint32_t (&all_widths)[16]) {
  Patterns patterns{};
  for (int number = 0; number < 16; ++number) {
    const auto width_of = [&](int n) -> int { return all_widths[number] >> (28 - 4 * n) & 15; };
    Unpacking& unpacking = patterns.unpacking[number];
    Packing& packing = patterns.packing[number];
    for (int n = 0; n < 32; ++n) packing.places[n / 16][n % 16] = kNowhere;
    int at = 0;
    for (int n = 0, pair_at = 0; n < 8; at += width_of(n++)) {
      const int width = width_of(n);
      if (n % 2 == 0) pair_at = at / 8;
      if (at % 8 + width > 16 || at - 8 * pair_at > 14) throw "the value is out of reach";
      unpacking.places[2 * n] = static_cast<uint8_t>(at / 8);
      unpacking.places[2 * n + 1] = static_cast<uint8_t>(at / 8 + 1);
      unpacking.raise[n] = static_cast<uint16_t>(width ? 1 << (16 - at % 8 - width) : 0);
      unpacking.lower[n] = static_cast<int16_t>(1 << width);
      packing.masks[n] = static_cast<uint16_t>((1 << width) - 1);
      packing.factors[n] = static_cast<uint16_t>(1 << (at - 8 * pair_at));
      for (int bit = at; bit < at + width; ++bit) {
        uint8_t& place = packing.places[n / 2 % 2][bit / 8];
        if (place != kNowhere && place / 4 != n / 2) throw "three pairs share a byte";
        place = static_cast<uint8_t>(n / 2 * 4 + bit / 8 - pair_at);
      }
      for (int needed = 0; n % 2 && needed < 256; ++needed) {
        if (needed % 16 <= width_of(n - 1) && needed / 16 <= width)
          patterns.fitting[n / 2][needed] |= static_cast<uint16_t>(1 << number);
      }
    }
    if (at % 8) throw "a pattern must come to whole bytes";
    unpacking.bytes = at / 8;
  }
  return patterns;
}

constexpr Patterns kFirstPatterns = make_patterns(kFirstWidths),
                   kOtherPatterns = make_patterns(kOtherWidths);

template <typename T>
inline T get(const void* address) {
  T value;
  __builtin_memcpy(&value, address, sizeof value);
  return value;
}

template <typename T>
inline void put(void* address, T value) {
  __builtin_memcpy(address, &value, sizeof value);
}

// Each place is below 16, or is kNowhere and gives 0.
inline Octets pick(Octets from, Octets places) {
#if defined(__AVX2__)
  return (Octets)_mm_shuffle_epi8((__m128i)from, (__m128i)places);
#elif defined(__aarch64__)
  return (Octets)vqtbl1q_u8((uint8x16_t)from, (uint8x16_t)places);
#else
  Octets picked;
  for (int n = 0; n < 16; ++n) picked[n] = from[places[n] % 16];
  return picked & (Octets)(places < 16);
#endif
}

inline Words unpack_line(const uint8_t* data, const Unpacking& pattern) {
  Words words =
      (Words)pick(get<Octets>(data), get<Octets>(pattern.places)) * get<Words>(pattern.raise);
#if defined(__x86_64__)
  return (Words)_mm_mulhi_epi16((__m128i)words, get<__m128i>(pattern.lower));
#else
  for (int n = 0; n < 8; ++n) {
    words[n] = static_cast<uint16_t>(static_cast<int16_t>(words[n]) * pattern.lower[n] >> 16);
  }
  return words;
#endif
}

inline Octets pack_line(Words line, const Packing& pattern) {
  const auto values = (Pairs)(line & get<Words>(pattern.masks)),
             factors = get<Pairs>(pattern.factors);
#if defined(__x86_64__)
  const auto pairs = (Octets)_mm_madd_epi16((__m128i)values, (__m128i)factors);
#else
  const auto pairs =
      (Octets)((values & 0xFFFF) * (factors & 0xFFFF) + (values >> 16) * (factors >> 16));
#endif
  return pick(pairs, get<Octets>(pattern.places[0])) | pick(pairs, get<Octets>(pattern.places[1]));
}

// A value fits n bits if this is below 2 to the n.
inline Words folded(Words values) { return (values + values) ^ (Words)((SignedWords)values >> 15); }

// Takes the lines of a group. For each pair of values it writes the bits that the first needs, plus
// 16 times those of the second. That is right up to 12 bits, and the result shows a value with
// more.
inline Words measure_pairs(const int16_t* values, uint8_t* needed) {
  Words lines[kBlockGroup], all{};
  for (int n = 0; n < kBlockGroup; ++n) all |= lines[n] = folded(get<Words>(values + 8 * n));
#if defined(__AVX2__)
  const auto measure = [](Words a, Words b) {
    constexpr Octets kLow{0, 1, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4};
    const auto of_nibble = [&](int shift) {
      const auto nibbles = (Octets)_mm_packus_epi16((__m128i)(a >> shift), (__m128i)(b >> shift));
      return (__m128i)pick(kLow + ((Octets)(kLow != 0) & static_cast<uint8_t>(shift)), nibbles);
    };
    // A nibble's entry is wrong only where a higher nibble's is larger.
    const __m128i bits = _mm_max_epu8(_mm_max_epu8(of_nibble(0), of_nibble(4)), of_nibble(8));
    return _mm_maddubs_epi16(bits, _mm_set1_epi16(0x1001));
  };
  put(needed, _mm_packus_epi16(measure(lines[0], lines[1]), measure(lines[2], lines[3])));
#else
  const auto bits_of = [](unsigned value) { return 31 - __builtin_clz(2 * (value & 0xFFF) + 1); };
  for (int n = 0; n < 4 * kBlockGroup; ++n) {
    needed[n] = static_cast<uint8_t>(bits_of(lines[n / 4][n % 4 * 2]) |
                                     bits_of(lines[n / 4][n % 4 * 2 + 1]) << 4);
  }
#endif
  return all >> 12;
}

inline int16_t* line_of(int16_t* blocks, int block, int line) {
  return blocks + 64 * kBlockGroup * (block / kBlockGroup) +
         8 * (kBlockGroup * line + block % kBlockGroup);
}

inline bool has_values(int16_t* blocks, int line) {
  Halves any{};
  for (int block = 0; block < kRunBlocks; ++block) any |= get<Halves>(line_of(blocks, block, line));
  return any[0] | any[1];
}

}  // namespace

bool pack_run(int16_t* blocks, int count, Run& run, uint8_t* out) {
  for (int block = count - 1; block > 0; --block) {
    int16_t& dc = *line_of(blocks, block, 0);
    dc = static_cast<int16_t>(dc - *line_of(blocks, block - 1, 0));
  }
  const int16_t first_dc = blocks[0];
  blocks[0] = 0;
  int lines = 8;
  while (lines > 1 && !has_values(blocks, lines - 1)) --lines;
  uint8_t* const start = out;
  uint8_t needed[8][4 * kRunBlocks];
  Halves excess{};
  for (int line = 0; line < lines; ++line) {
    for (int block = 0; block < kRunBlocks; block += kBlockGroup) {
      excess |= (Halves)measure_pairs(line_of(blocks, block, line), needed[line] + 4 * block);
    }
  }
  if (excess[0] | excess[1]) return false;
  for (int line = 0; line < lines; ++line) {
    const Patterns& patterns = line ? kOtherPatterns : kFirstPatterns;
    uint32_t numbers = 0;
    uint8_t* const place_of_numbers = out;
    out += sizeof numbers;
#pragma GCC unroll 8
    for (int block = 0; block < kRunBlocks; ++block) {
      unsigned fitting = 0xFFFF;
      for (int n = 0; n < 4; ++n) fitting &= patterns.fitting[n][needed[line][4 * block + n]];
      const unsigned number = __builtin_ctz(fitting);
      numbers |= number << 4 * block;
      put(out, pack_line(get<Words>(line_of(blocks, block, line)), patterns.packing[number]));
      out += patterns.unpacking[number].bytes;
      put(line_of(blocks, block, line), Words{});
    }
    put(place_of_numbers, numbers);
  }
  run = {static_cast<uint16_t>(out - start), static_cast<uint16_t>(lines), first_dc};
  return true;
}

void unpack_run(Run run, const uint8_t* data, int16_t* const* blocks, size_t step) {
  const auto for_each_block = [&](const Patterns& patterns, auto take) {
    const uint32_t numbers = get<uint32_t>(data);
    data += sizeof numbers;
#pragma GCC unroll 8
    for (int block = 0; block < kRunBlocks; ++block) {
      const Unpacking& pattern = patterns.unpacking[numbers >> 4 * block & 15];
      take(blocks[block], unpack_line(data, pattern));
      data += pattern.bytes;
    }
  };
  Words last{static_cast<uint16_t>(run.dc)};
  for_each_block(kFirstPatterns, [&](int16_t* block, Words values) {
    put(block, last = (last & Words{0xFFFF}) + values);
  });
  for (size_t line = 1; line < run.lines && line < 8; ++line) {
    for_each_block(kOtherPatterns,
                   [&](int16_t* block, Words values) { put(block + line * step, values); });
  }
}

}  // namespace ii::II_ISA
