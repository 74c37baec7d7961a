/* specialise.h: kernels are inlined with constant shapes, so that their sums live in registers. */
#ifndef SNUG_BACKEND_CPU_VECTOR_SPECIALISE_H
#define SNUG_BACKEND_CPU_VECTOR_SPECIALISE_H

/* With emulated instructions or a sanitizer's checks, the copies would take minutes to compile. */
#if defined(SNUG_SANITIZED) || defined(SIMDE_NO_NATIVE)
#define SPECIALISED static inline
#define UNROLLED
#define ROLLED
#else
#define SPECIALISED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define ROLLED _Pragma("GCC unroll 1")
#endif

#endif
