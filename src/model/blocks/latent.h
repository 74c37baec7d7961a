#ifndef SNUG_MODEL_BLOCKS_LATENT_H
#define SNUG_MODEL_BLOCKS_LATENT_H

#include "base/json.h"

typedef struct LatentShape {
    uint32_t width;
} LatentShape;

#endif
