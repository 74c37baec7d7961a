/* page_blocks.h: a model's KV pages, cut into blocks of one size for all models.
 * A page is some number of blocks, which need not be neighbours, so any free block serves any model
 * and the pool cannot fragment. */
#ifndef SNUG_MODEL_PAGE_BLOCKS_H
#define SNUG_MODEL_PAGE_BLOCKS_H

#include "backend/tensor.h"

/* One block of each page, which holds one or more of its layers. */
typedef struct PageLane {
    struct PageLane *next;
    uint8_t *blocks[]; /* By page; written by whoever hands pages out. */
} PageLane;

typedef struct PageBlocks {
    size_t block_bytes; /* 0 where the model has its pages to itself. */
    uint32_t page_count_max;

    PageLane *lanes;
    uint32_t lane_count;
    size_t lane_room; /* Left in the latest lane. */

    uint8_t *memory; /* The blocks that the model brings to the pool. */
    size_t count;
} PageBlocks;

/* A store for one layer's pages, of at most a block each. */
Tensor page_blocks_take_store(PageBlocks *blocks, Arena *host, size_t page_bytes);

/* After the last store: enough blocks for the model's own pages. */
void page_blocks_take_memory(PageBlocks *blocks, Arena *kv_cache, uint32_t page_count);

#endif
