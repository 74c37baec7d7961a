/* layout.h: how a GPU holds a model, in ggml's types. Plans and the plug-in share these. */
#ifndef SNUG_BACKEND_GPU_LAYOUT_H
#define SNUG_BACKEND_GPU_LAYOUT_H

#include "backend/gpu/gpu.h"

/* The strictest that ggml's back ends ask of a tensor's offset. */
#define GPU_ALIGN 256

#define GPU_BUDGET_BYTES (256 * MIB)

/* CUDA's fast attention takes keys in runs of 256. */
#define GPU_PAGE_RUN (256 / KV_PAGE_TOKENS)

/* A BlockType, or one of these. */
typedef enum GpuType {
    GPU_BF16 = BLOCK_TYPE_COUNT,
    GPU_F16,
    GPU_F32,
    GPU_NVFP4,
    GPU_TYPE_COUNT,
} GpuType;

/* Rows of one type, for each matrix of a stack in turn. */
typedef struct GpuPart {
    GpuType type;
    uint32_t first_row;
    uint32_t rows;
    uint32_t columns; /* Padded with zeros to whole blocks. */
    uint32_t depth;   /* Experts, or the heads of an expansion. */
    size_t row_bytes;
    size_t offset;
} GpuPart;

/* Gates come first, however they were stored. A latent expansion has two parts, both plain: the
 * keys, each head transposed, and the values. */
typedef struct GpuMatrix {
    GpuPart parts[BLOCK_RUNS_MAX];
    uint32_t part_count;
    size_t scales_offset; /* ggml's NVFP4 has no scale for the tensor, so each row has a float. */
    size_t bytes;
} GpuMatrix;

GpuMatrix gpu_matrix(Tensor tensor);

/* The `dim` values of a token in a cache: F16, or Q8_0 in place of FP8. */
size_t gpu_cached_bytes(size_t dim, bool is_fp8);

Tensor gpu_take_matrix(Arena *arena, MatrixSpec spec);
Linear gpu_take_stack(Arena *arena, MatrixSpec spec, uint32_t count, bool has_bias);
Tensor gpu_take_vector(Arena *arena, uint32_t columns);
Tensor gpu_take_rows(Arena *arena, uint32_t rows, uint32_t columns);
Tensor gpu_take_store(Arena *arena, uint32_t rows, size_t row_bytes);
Tensor gpu_take_fp8_store(Arena *arena, uint32_t rows, size_t row_bytes);
void gpu_take_workspace(Backend *backend, Arena *arena, const OpBounds *bounds);
uint32_t gpu_pad(Padded what, uint32_t size);

/* For the initializer of a BackendOps. */
#define GPU_LAYOUT_OPS                                                                             \
    .take_matrix = gpu_take_matrix, .take_stack = gpu_take_stack, .take_vector = gpu_take_vector,  \
    .take_rows = gpu_take_rows, .take_store = gpu_take_store,                                      \
    .take_fp8_store = gpu_take_fp8_store, .take_workspace = gpu_take_workspace, .pad = gpu_pad

#endif
