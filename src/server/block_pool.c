#include "server/block_pool.h"

BlockPool block_pool_over(Arena memory) {
    CHECK(memory.base && (uintptr_t)memory.base % ARENA_ALIGN == 0);
    return (BlockPool){.base = memory.base, .size = memory.size};
}

static size_t offset_of(const BlockPool *pool, const Block *block) {
    return (size_t)(block->base - pool->base);
}

bool block_pool_take(BlockPool *pool, size_t bytes, Block *block) {
    CHECK(bytes > 0 && !block->base);
    size_t gap_start = 0;

    for (Block **link = &pool->first;; link = &(*link)->next) {
        Block *above = *link;
        size_t gap_end = above ? offset_of(pool, above) : pool->size;

        if (sub_sat(gap_end, gap_start) >= bytes) {
            *block = (Block){.base = pool->base + gap_start, .size = bytes, .next = above};
            *link = block;
            return true;
        }

        if (!above) return false;
        gap_start = round_up(gap_end + above->size, ARENA_ALIGN);
    }
}

void block_shrink(Block *block, size_t bytes) {
    CHECK(bytes > 0 && bytes <= block->size);
    block->size = bytes;
}

void block_pool_give(BlockPool *pool, Block *block) {
    if (!block->base) return;

    Block **link = &pool->first;
    while (*link != block) {
        CHECK(*link);
        link = &(*link)->next;
    }

    *link = block->next;
    *block = (Block){0};
}
