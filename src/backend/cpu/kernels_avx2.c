#include "backend/cpu/kernels.h"

#ifdef __x86_64__
#include "backend/cpu/vector/avx2.h"
#include "backend/cpu/vector/table.h"

const Kernels kernels_avx2 = VECTOR_KERNELS("avx2", &block_kernels_avx2);
#endif
