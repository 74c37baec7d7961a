#include "backend/cpu/levels.h"

#ifdef __x86_64__
#include "backend/cpu/vector/avx512.h"
#include "backend/cpu/vector/table.h"

const Kernels kernels_avx512_vnni = VECTOR_KERNELS("avx512-vnni", &block_kernels_avx512);
#endif
