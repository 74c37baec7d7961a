/* block_pool.h: blocks of any size from fixed memory, lowest address first. One thread only.
 * The bookkeeping lives in the holders' Blocks, so an empty pool can give all of itself. */
#ifndef SNUG_SERVER_BLOCK_POOL_H
#define SNUG_SERVER_BLOCK_POOL_H

#include "base/arena.h"

/* Zero it to start. It must not move while it holds memory. */
typedef struct Block {
    uint8_t *base; /* On an ARENA_ALIGN boundary, or NULL when it holds nothing. */
    size_t size;
    struct Block *next; /* By address. */
} Block;

typedef struct BlockPool {
    uint8_t *base;
    size_t size;
    Block *first;
} BlockPool;

BlockPool block_pool_over(Arena memory);

/* False is normal under load: try again when a block has come back. `bytes` is not 0. */
bool block_pool_take(BlockPool *pool, size_t bytes, Block *block);

/* Gives back all but the first `bytes`, which is not 0. */
void block_shrink(Block *block, size_t bytes);

/* Does nothing for a block that holds nothing. */
void block_pool_give(BlockPool *pool, Block *block);

#endif
