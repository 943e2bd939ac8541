// Declares and calls functions that are compiled once for each instruction set.
//
// The files whose names end in _rows.cc are such. They, and the headers that they include, use no
// library templates, or the linker could give the portable code a copy that was compiled for AVX2.
#pragma once

#define II_FOR_EACH_ISA(...) \
  namespace portable {       \
  __VA_ARGS__                \
  }                          \
  namespace avx2 {           \
  __VA_ARGS__                \
  }                          \
  namespace avx512 {         \
  __VA_ARGS__                \
  }

// The version of `function` for this processor. It needs base/cpu.h.
#if defined(__x86_64__)
#define II_BEST(function)                     \
  (simd() == Simd::kAvx512 ? avx512::function \
   : simd() == Simd::kAvx2 ? avx2::function   \
                           : portable::function)
#else
#define II_BEST(function) portable::function
#endif
