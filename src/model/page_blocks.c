#include "model/page_blocks.h"

static void add_lane(PageBlocks *blocks, Arena *host) {
    PageLane *lane =
        arena_take(host, 1, sizeof *lane + blocks->page_count_max * sizeof *lane->blocks);
    if (lane) lane->next = blocks->lanes;

    blocks->lanes = lane;
    blocks->lane_count++;
    blocks->lane_room = blocks->block_bytes;
}

Tensor page_blocks_take_store(PageBlocks *blocks, Arena *host, size_t page_bytes) {
    size_t stride = round_up(page_bytes, ARENA_ALIGN);
    CHECK(stride <= blocks->block_bytes);
    if (stride > blocks->lane_room) add_lane(blocks, host);

    Tensor store = {
        .rows = blocks->page_count_max,
        .stride = stride,
        .blocks = blocks->lanes ? blocks->lanes->blocks : NULL,
        .block_offset = blocks->block_bytes - blocks->lane_room,
    };
    blocks->lane_room -= stride;
    return store;
}

void page_blocks_take_memory(PageBlocks *blocks, Arena *kv_cache, uint32_t page_count) {
    blocks->count = (size_t)page_count * blocks->lane_count;
    blocks->memory = arena_take(kv_cache, blocks->count, blocks->block_bytes);
}
