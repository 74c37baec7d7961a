/* latent.h: attention over a cache of latents that all heads share (MLA), and the indexer that
 * makes it sparse. */
#ifndef SNUG_BACKEND_OPS_LATENT_H
#define SNUG_BACKEND_OPS_LATENT_H

#include "backend/tensor.h"

#define LATENT_RANK_MAX 2048

typedef struct LatentSizes {
    uint32_t head_count;
    uint32_t rank;     /* Of a latent. */
    uint32_t key_dim;  /* The part of a head's key that comes from the latent. */
    uint32_t rope_dim; /* The part that rotates, and is the same for all heads. */
    uint32_t value_dim;
} LatentSizes;

/* All zero where attention is dense. */
typedef struct IndexerSizes {
    uint32_t head_count;
    uint32_t head_dim; /* Even. */
    uint32_t top_k;    /* The most positions that a token sees: the columns of `chosen`. */
} IndexerSizes;

/* All zero where a stage has no such layer. */
typedef struct LatentBounds {
    LatentSizes attention;
    IndexerSizes indexer;
} LatentBounds;

typedef struct LatentAttention {
    LatentSizes sizes;
    float scale;      /* Of the scores. */
    bool interleaves; /* RoPE turns neighbouring dimensions, and not the two halves. */

    Norm latent_norm;
    Tensor expansion; /* [head_count × (key_dim + value_dim), rank] */

    Tensor cache; /* A store of pages. */
    bool cache_is_fp8;
} LatentAttention;

/* A row for each token. */
typedef struct LatentInput {
    Tensor queries; /* For each head, key_dim and then rope_dim. */
    Tensor latents; /* rank, and then rope_dim. */
    Tensor angles;
    Tensor chosen; /* From `choose`. Without it, a token sees every position up to its own. */
} LatentInput;

/* Scores a position as the sum over heads of weight × ReLU(query · key). Queries and keys turn
 * their leading dimensions by interleaved RoPE. */
typedef struct Indexer {
    Norm key_norm; /* A layer norm, with `key_bias`. */
    Tensor key_bias;

    Tensor cache; /* A store of pages. */
    bool cache_is_fp8;
} Indexer;

/* A row for each token. */
typedef struct IndexerInput {
    Tensor queries;
    Tensor keys;
    Tensor head_weights;
    Tensor angles;
} IndexerInput;

/* Both overwrite their queries and what they cache. */
typedef struct LatentOps {
    /* Stores the keys, and gives each token its top_k best positions up to its own, in rising
     * order; of equal scores the earlier wins. A token with no more than top_k sees them all, and
     * its row is neither written nor read. Positions are floats, and a GPU's come in any order. */
    void (*choose)(Backend *backend, Tensor chosen, const IndexerInput *in, const Indexer *indexer,
                   const Batch *batch);

    /* Stores the latents, then attends. `out` has value_dim for each head. */
    void (*attend)(Backend *backend, Tensor out, const LatentInput *in,
                   const LatentAttention *attention, const Batch *batch);
} LatentOps;

/* A page of either cache, where a token has `elements`. */
static inline size_t latent_page_bytes(uint32_t elements, bool is_fp8) {
    return (size_t)elements * KV_PAGE_TOKENS * (is_fp8 ? 1 : 2);
}

#endif
