#include "backend/cpu/levels.h"

#ifdef __aarch64__
#include "backend/cpu/vector/neon.h"
#include "backend/cpu/vector/table.h"

const Kernels kernels_neon = VECTOR_KERNELS("neon", &block_kernels_neon);
const Kernels kernels_neon_dot = VECTOR_KERNELS("neon-dot", &block_kernels_neon_dot);
#endif
