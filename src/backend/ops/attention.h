/* attention.h: grouped-query attention over a cache of keys and values. */
#ifndef SNUG_BACKEND_OPS_ATTENTION_H
#define SNUG_BACKEND_OPS_ATTENTION_H

#include "backend/tensor.h"

typedef struct Attention {
    uint32_t head_count;
    uint32_t kv_head_count;
    uint32_t head_dim;
    uint32_t window; /* Positions that a token sees, its own included; 0 for all. */

    bool rotates;    /* Half-split RoPE on as many leading dimensions as there are angles. */
    Norm query_norm; /* On each head, before RoPE. */
    Norm key_norm;
    Tensor sinks; /* For each head, a logit that joins the softmax and has no value. */
    bool
        gates_heads; /* Each query is followed by a gate, whose sigmoid scales the head's output. */

    Tensor cache; /* A store of pages, or with `ring_pages` of slots. */
    bool cache_is_fp8;
    uint32_t ring_pages; /* Each slot holds only this many of its sequence's latest pages. */
} Attention;

/* One head's keys and values in one page. Values are padded to a multiple of 32 dimensions. */
static inline size_t attention_head_page_bytes(const Attention *attention) {
    size_t elements = attention->head_dim + round_up(attention->head_dim, 32);
    return elements * KV_PAGE_TOKENS * (attention->cache_is_fp8 ? 1 : 2);
}

/* Enough for the windows of all the tokens in a page. */
static inline uint32_t attention_ring_pages(uint32_t window) {
    return (uint32_t)divide_up(window - 1, KV_PAGE_TOKENS) + 1;
}

#endif
