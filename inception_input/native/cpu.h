// The run-time choice between the AVX2 and the portable code.
#pragma once

#include <cstdlib>
#include <cstring>

namespace ii {

// INCEPTION_INPUT_SIMD=portable turns AVX2 off, so that one machine can test both paths.
inline bool use_avx2() {
#if defined(__x86_64__)
  static const bool chosen = [] {
    const char* wish = std::getenv("INCEPTION_INPUT_SIMD");
    if (wish && std::strcmp(wish, "portable") == 0) return false;
    // Every processor with these three also has F16C and SSE 4.2.
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi2");
  }();
  return chosen;
#else
  return false;
#endif
}

}  // namespace ii
