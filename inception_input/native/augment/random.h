// The random numbers of one step, for one example.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

namespace ii {

// Names one example in one epoch of one run.
struct ExampleKey {
  uint64_t seed = 0, epoch = 0, id = 0;
  uint32_t copy = 0;
};

// Philox 4x32-10, seeded and consumed as in TensorFlow's stateless ops, so that tests can hold
// each crop against TensorFlow's own. What each stream gives is a stored format.
class Random {
 public:
  Random(ExampleKey example, uint32_t stream) {
    const Block mixed =
        encrypt({low(example.epoch), low(example.seed), low(example.id), low(example.id >> 32)},
                {0x3EC8F720, 0x02461E29});
    key_ = {mixed[0] ^ example.copy, mixed[1]};
    counter_ = {0, stream, mixed[2], mixed[3]};
  }

  void skip(int words) {
    while (words--) word();
  }

  float between(float from, float to) {
    return static_cast<float>(word() & 0x7FFFFF) / 0x800000 * (to - from) + from;
  }

  int below(size_t count) {
    const uint32_t n = low(count);
    uint32_t drawn = word();
    if (n & (n - 1)) {
      while (drawn < UINT32_MAX % n + 1) drawn = word();
    }
    return static_cast<int>(drawn % n);
  }

  uint32_t word() {
    if (used_ == words_.size()) {
      words_ = encrypt(counter_, key_);
      ++counter_[0];
      used_ = 0;
    }
    return words_[used_++];
  }

  // In [0, 1).
  double unit() { return word() / 4294967296.0; }

  // It is rounded to float32, as PyTorch's draws are, so that equal bounds give PyTorch's value.
  double uniform(double from, double to) { return static_cast<float>(from + unit() * (to - from)); }

  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - unit()));
    return radius * std::cos(2 * std::numbers::pi * unit());
  }

 private:
  using Block = std::array<uint32_t, 4>;
  using Key = std::array<uint32_t, 2>;

  static uint32_t low(uint64_t value) { return static_cast<uint32_t>(value); }

  static Block encrypt(Block block, Key key) {
    for (int round = 0; round < 10; ++round) {
      const uint64_t a = uint64_t{0xD2511F53} * block[0], b = uint64_t{0xCD9E8D57} * block[2];
      block = {low(b >> 32) ^ block[1] ^ key[0], low(b), low(a >> 32) ^ block[3] ^ key[1], low(a)};
      key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
    }
    return block;
  }

  Key key_;
  Block counter_, words_{};
  size_t used_ = 4;
};

}  // namespace ii
