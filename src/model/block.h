/* block.h: half a layer. It norms the hidden rows, works on them, and adds the result back.
 * Families share blocks: a layer is a mixer (attention, or what stands in for it) and a
 * feed-forward. */
#ifndef SNUG_MODEL_BLOCK_H
#define SNUG_MODEL_BLOCK_H

#include "model/model.h"

/* One block of one layer, in a step. */
typedef struct BlockCall {
    Backend *backend;
    const Batch *batch;
    const void *record;  /* From `weights_layout`. */
    const void *scratch; /* From `scratch_layout`. */
    Tensor hidden;
    Tensor angles;
    Share share;
} BlockCall;

/* The two records are NULL while measuring. Weights do not depend on the sizes of a plan, so a
 * search lays them out once and the rest many times. */
struct Block {
    /* `prefix` is like "model.layers.3.". Keep the record in weights->table, or give NULL
     * on a rank that has no share of the block. */
    void *(*weights_layout)(Weights *weights, const char *prefix, uint32_t layer);

    /* For a mixer: adds the layer's cache to its record. */
    void (*cache_layout)(void *record, ModelLayout *layout, uint32_t layer);
    CacheNeed (*cache_need)(const Shape *shape, uint32_t layer, size_t element_bytes);

    /* Once for all of a stage's layers that use the block. Widens `bounds` to what they need. */
    void *(*scratch_layout)(ModelLayout *layout, OpBounds *bounds);

    void (*forward)(const BlockCall *call);
};

extern const Block attention_block;
extern const Block ffn_block;

/* A layer declares its cache with these: bytes for each page of the pool, or for each sequence.
 * Slots are what the prefix cache takes snapshots of. */
Tensor layout_take_pages(ModelLayout *layout, size_t page_bytes);
Tensor layout_take_slots(ModelLayout *layout, size_t slot_bytes, bool is_fp8);

/* The ranks' hidden rows are summed after each block, so all but the first add their results to
 * zero. A block calls this between its last read of the rows and its first addition. */
void block_begin_sum(const BlockCall *call);

/* A rank's part of the width inside a feed-forward, cut on the edges of any format's blocks. */
static inline Slice ffn_slice(const Shape *shape, Share share, uint32_t width) {
    return share_slice(share, width, max_u32(shape->block_width, FP8_BLOCK));
}

/* Allows for a linear that reads `held` of `size` inputs, and the rest of the blocks they touch. */
void bounds_take_inputs(OpBounds *bounds, const Shape *shape, uint32_t held, uint32_t size);

/* Activations: a row for each token of a step. */
Tensor layout_take_rows(ModelLayout *layout, uint32_t columns);

#endif
