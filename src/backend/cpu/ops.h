/* ops.h: what the files of the CPU back end share. See backend.h for what each op means. */
#ifndef SNUG_BACKEND_CPU_OPS_H
#define SNUG_BACKEND_CPU_OPS_H

#include "backend/cpu/product.h"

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

/* For short runs of rows that lie too far apart for the CPU to foresee. */
static inline void fetch_floats(const float *values, size_t count) {
    for (size_t i = 0; i < count; i += CACHE_LINE / sizeof *values) __builtin_prefetch(values + i);
}

/* What a group of ops needs, found by running its layouts on arenas that count. */
typedef struct OpScratch {
    size_t shared_bytes;
    size_t thread_bytes;
} OpScratch;

/* The scratch that all threads share, empty at the start of each op. */
static inline Arena shared_arena(const CpuBackend *cpu) {
    return (Arena){.base = cpu->shared_memory, .size = cpu->shared_bytes};
}

/* This thread's scratch, empty at the start of each task. */
static inline Arena thread_arena(const CpuBackend *cpu, uint32_t thread) {
    return (Arena){.base = cpu->thread_memory + thread * cpu->thread_bytes,
                   .size = cpu->thread_bytes};
}

/* attention/kv_cache.c */
uint8_t *cache_keys(const Attention *attention, const Span *span, uint32_t position,
                    uint32_t kv_head);
size_t cache_values_offset(const Attention *attention); /* From the page's keys. */
void cpu_rope_angles(Backend *backend, Tensor out, Tensor frequencies, float scale,
                     const Batch *batch);

/* A ring has room for one new page, so it takes a span in rounds of a page. Pages take it whole. */
Span span_in_round(const Attention *attention, const Span *span, uint32_t round);

/* The tokens of a step, on their way into one layer's cache. */
typedef struct Appending {
    const Kernels *kernels;
    const Attention *attention;
    Tensor qkv;
    Tensor angles;
} Appending;

/* For one KV head of a span's rows from `first` to `end`: norms and rotates the queries and keys of
 * `qkv` in place, and stores its keys and values. */
void cache_append(const Appending *appending, const Span *span, uint32_t kv_head, uint32_t first,
                  uint32_t end);

/* attention/attention.c */
OpScratch attention_scratch(const OpBounds *bounds, uint32_t thread_count);
void cpu_attend(Backend *backend, Tensor out, Tensor qkv, Tensor angles, const Attention *attention,
                const Batch *batch);

/* A folder each. */
OpScratch experts_scratch(const OpBounds *bounds);
OpScratch latent_scratch(const OpBounds *bounds);
OpScratch delta_net_scratch(const OpBounds *bounds);
extern const ExpertOps cpu_experts_ops;
extern const LatentOps cpu_latent_ops;
extern const DeltaNetOps cpu_delta_net_ops;

#endif
