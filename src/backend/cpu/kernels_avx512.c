#include "backend/cpu/kernels.h"

#ifdef __x86_64__
#define VEC_MULTIPLIES_BF16
#include "backend/cpu/vector/avx512.h"
#include "backend/cpu/vector/table.h"

const Kernels kernels_avx512 = VECTOR_KERNELS("avx512", &block_kernels_avx512);
#endif
