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
    int best = 0;
#if defined(__x86_64__)
    // Every processor with these three also has F16C, MOVBE and SSE 4.2.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2")) {
      // These mark the generations that do not slow their clock for AVX-512, from Ice Lake and Zen
      // 4 on. All of them also have BW, DQ, VL and VBMI.
      best = __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vnni") ? 2 : 1;
    }
#endif
    const char* wanted = std::getenv("INCEPTION_INPUT_SIMD");
    for (int level = 0; wanted && level < best; ++level) {
      if (std::strcmp(wanted, kSimdNames[level]) == 0) best = level;
    }
    return static_cast<Simd>(best);
  }();
  return chosen;
}

}  // namespace ii
