/* latent.h: the settings of latent attention. */
#ifndef SNUG_MODEL_BLOCKS_LATENT_H
#define SNUG_MODEL_BLOCKS_LATENT_H

#include "backend/ops/latent.h"

typedef struct LatentShape {
    LatentSizes sizes;
    uint32_t query_rank; /* 0 where queries come straight from the hidden rows. */
    float scale;
    bool interleaves;
    IndexerSizes indexer;
} LatentShape;

extern const struct Block latent_block;

#endif
