/* kernels_neon.h: the two Arm levels, which differ only in their integer kernels. */
#ifndef SNUG_BACKEND_CPU_KERNELS_NEON_H
#define SNUG_BACKEND_CPU_KERNELS_NEON_H

#include "backend/cpu/kernels.h"

extern const Kernels kernels_neon;
extern const Kernels kernels_neon_dot;

extern const BlockKernels block_kernels_neon;
extern const BlockKernels block_kernels_neon_dot;

#endif
