/* softmax.h: the running softmax of some queries that share a KV head, and so share its reads.
 *
 * The context is dealt out to WAYS in stretches, at fixed positions. Each way is summed by itself,
 * and the ways are merged in order, so one thread or several give the same bits. A position that a
 * query cannot see weighs exactly zero, so neither do the queries beside it matter. */
#ifndef SNUG_BACKEND_CPU_ATTENTION_SOFTMAX_H
#define SNUG_BACKEND_CPU_ATTENTION_SOFTMAX_H

#include "backend/cpu/ops.h"

#define TASK_QUERIES 48
#define WAYS 8
#define STRETCH_TOKENS 1024

/* For each query. */
typedef struct Softmax {
    float *sums;   /* Weighted values, row_stride(head_dim) apart. */
    float *maxima; /* The largest score so far. */
    float *totals; /* The sum of the weights so far. */
} Softmax;

Softmax softmax_layout(Arena *arena, uint32_t query_count, uint32_t head_dim);

typedef struct WalkScratch {
    void *queries;     /* [TASK_QUERIES, head_dim], as the kernel takes them */
    float *scores;     /* [TASK_QUERIES, a block of tokens] */
    void *weights;     /* Their exponentials, as the kernel takes them. */
    uint16_t *widened; /* A page of keys or of values, from an FP8 cache. */
} WalkScratch;

WalkScratch walk_scratch_layout(Arena *arena, uint32_t head_dim);

/* A span's queries for one KV head are numbered by token and then by head. */
typedef struct Queries {
    const Kernels *kernels;
    const Attention *attention;
    Tensor qkv;
    Span span;
    uint32_t kv_head;
    uint32_t first;
    uint32_t count;
    WalkScratch scratch;
    const uint8_t *following; /* Keys to fetch as a walk ends, or NULL. */
} Queries;

/* The page that a walk reads first. */
const uint8_t *queries_first_keys(const Queries *queries);

/* Before any walk. */
void queries_prepare(const Queries *queries);

/* Whether there is anything for a way to walk. */
bool queries_reach(const Queries *queries, uint32_t way);

/* Starts `softmax` afresh, with the sinks in way 0. */
void softmax_walk(const Queries *queries, uint32_t way, Softmax softmax);

void softmax_merge(const Queries *queries, Softmax into, Softmax way);
void softmax_finish(const Queries *queries, Softmax softmax, Tensor out);

#endif
