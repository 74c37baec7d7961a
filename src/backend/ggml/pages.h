/* pages.h: paged attention, which ggml lacks, on top of its masked attention.
 *
 * A store is an array of tokens. Neighbouring rows of a step attend together, over one run of keys
 * and under a mask that shows each row its own. That run is a view of the store where the rows'
 * pages lie close together, and otherwise a copy of them. */
#ifndef SNUG_BACKEND_GGML_PAGES_H
#define SNUG_BACKEND_GGML_PAGES_H

#include "backend/ggml/nodes.h"

typedef struct Pages {
    const Batch *batch;
    Tensor store;
    bool is_fp8;
    uint32_t columns; /* Of a token's keys. */

    /* With values, those follow the keys of the whole pool, or of one slot's ring. */
    bool has_values;
    uint32_t window;
    uint32_t ring_pages;
} Pages;

/* The rows from `first` on that attend together. They end before `end`. */
Rows pages_next_group(Backend *backend, const Pages *pages, uint32_t first, uint32_t end);

/* The index in the store of a position's keys. */
uint32_t pages_token(const Pages *pages, const Span *span, uint32_t position);

/* Every token's keys: [columns, tokens]. */
Node pages_keys(Tile *tile, const Pages *pages);

/* Both are [columns, rows]. `values` is NULL where the store has none. */
void pages_append(Tile *tile, const Pages *pages, Node keys, Node values);

/* Keys and values are [columns, tokens], and the mask [tokens, rows]. */
typedef struct Context {
    Node keys;
    Node values;
    Node mask;
} Context;

Context pages_context(Tile *tile, const Pages *pages);

/* Copies the runs of `run` tokens that `indices` name, counted from `first_token`. */
Node pages_gather(Tile *tile, const Pages *pages, size_t first_token, uint32_t run, Node indices);

#endif
