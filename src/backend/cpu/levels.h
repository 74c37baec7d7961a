/* levels.h: the tables that are reached only through kernels_supported. */
#ifndef SNUG_BACKEND_CPU_LEVELS_H
#define SNUG_BACKEND_CPU_LEVELS_H

#include "backend/cpu/kernels.h"

extern const Kernels kernels_avx512_vnni;
extern const Kernels kernels_neon;
extern const Kernels kernels_neon_dot;

extern const BlockKernels block_kernels_neon;
extern const BlockKernels block_kernels_neon_dot;

#endif
