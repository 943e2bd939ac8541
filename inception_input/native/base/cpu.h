// The run-time choice of instruction set.
#pragma once

#include <cstdlib>
#include <cstring>

namespace ii {

enum class Simd { kPortable, kAvx2, kAvx512 };
constexpr const char* kSimdNames[] = {"portable", "avx2", "avx512"};

// The best that the processor has, unless INCEPTION_INPUT_SIMD names another that it has. So one
// machine can test every path, and unlike machines can give the same bits.
inline Simd simd() {
  static const Simd chosen = [] {
    int most = 0, best = 0;
#if defined(__x86_64__)
    // Every processor with these three also has F16C, MOVBE and SSE 4.2.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2")) {
      most = __builtin_cpu_supports("avx512bw") ? 2 : 1;
      // VBMI marks the generations that do not slow their clock for AVX-512.
      best = __builtin_cpu_supports("avx512vbmi") ? most : 1;
    }
#endif
    const char* wanted = std::getenv("INCEPTION_INPUT_SIMD");
    for (int level = 0; wanted && level <= most; ++level) {
      if (std::strcmp(wanted, kSimdNames[level]) == 0) best = level;
    }
    return static_cast<Simd>(best);
  }();
  return chosen;
}

}  // namespace ii
