#include "backend/cpu/levels.h"

#ifdef __aarch64__
#include "backend/cpu/vector/neon_ints.h"
#include "backend/cpu/vector/strips.h"

const BlockKernels block_kernels_neon_dot = {DOT_TILE_ROWS, to_strips, read_scales,
                                             multiply_strips};
#endif
