/* specialise.h: kernels are inlined with constant shapes, so that their sums live in registers. */
#ifndef SNUG_BACKEND_CPU_VECTOR_SPECIALISE_H
#define SNUG_BACKEND_CPU_VECTOR_SPECIALISE_H

/* Emulated instructions are too large to copy, so their build defines these itself. */
#ifndef SPECIALISED
#define SPECIALISED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define ROLLED _Pragma("GCC unroll 1")
#endif

#endif
