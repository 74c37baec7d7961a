/* ops.h: what the files of the CPU back end share. See backend.h for what each op means. */
#ifndef SNUG_BACKEND_CPU_OPS_H
#define SNUG_BACKEND_CPU_OPS_H

#include "backend/cpu/cpu.h"

static inline CpuBackend *cpu_of(Backend *backend) {
    return (CpuBackend *)backend;
}

/* Rows end on a whole group, so kernels need no edge case. The further half group keeps
 * neighbouring rows out of the same cache set. */
static inline size_t row_stride(uint32_t columns) {
    return round_up(columns, GROUP_WIDTH) + PANEL_WIDTH;
}

static inline float *row_at(Tensor rows, size_t row) {
    return (float *)rows.data + row * row_stride(rows.columns);
}

/* This thread's scratch, empty at the start of each task. */
static inline Arena thread_arena(const CpuBackend *cpu, uint32_t thread) {
    return (Arena){.base = cpu->thread_memory + thread * cpu->thread_bytes,
                   .size = cpu->thread_bytes};
}

/* matrix.c */
Tensor cpu_take_matrix(Arena *arena, DType dtype, uint32_t rows, uint32_t columns, bool gated);
uint32_t matrix_group_count(Tensor matrix);
void cpu_write_matrix(Backend *backend, Tensor matrix, uint32_t first, uint32_t count, DType dtype,
                      const void *values);
void cpu_embed(Backend *backend, Tensor out, Tensor matrix, const Batch *batch);

/* product.c */

/* Any number of input rows times one group of panels, while the group at `next` is fetched. */
void multiply_group(const Multiplier *multiplier, Tile whole, const uint8_t *next);

/* Writes `count` floats as row `row` of a multiplier's input. */
void store_input(const Kernels *kernels, DType dtype, void *input, size_t stride, size_t row,
                 const float *values, uint32_t count);

/* linear.c */
size_t linear_thread_bytes(const OpBounds *bounds);
void cpu_linear(Backend *backend, Tensor out, Tensor in, const Norm *norm, const Linear *linear);
void cpu_linear_add(Backend *backend, Tensor out, Tensor in, const Linear *linear);

/* kv_cache.c */
Tensor cpu_take_cache(Arena *arena, const Attention *attention, uint32_t page_count);
uint16_t *cache_keys(const Attention *attention, uint32_t page, uint32_t kv_head);
uint16_t *cache_values(const Attention *attention, uint32_t page, uint32_t kv_head);
void cpu_rope_angles(Backend *backend, Tensor out, Tensor frequencies, float scale,
                     const Batch *batch);

/* Norms and rotates the queries and keys of `qkv` in place, and stores its keys and values. */
void cache_append(CpuBackend *cpu, Tensor qkv, Tensor angles, const Attention *attention,
                  const Batch *batch);

/* attention.c */
size_t attention_thread_bytes(const OpBounds *bounds);
void cpu_attend(Backend *backend, Tensor out, Tensor qkv, Tensor angles, const Attention *attention,
                const Batch *batch);

#endif
