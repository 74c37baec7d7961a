#include "backend/cpu/blocks/panel.h"

#ifdef __x86_64__
#include "backend/cpu/vector/avx2_ints.h"
#include "backend/cpu/vector/strips.h"

const BlockKernels block_kernels_avx2 = {DOT_TILE_ROWS, to_strips, read_scales, multiply_strips};
#endif
