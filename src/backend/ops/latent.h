#ifndef SNUG_BACKEND_OPS_LATENT_H
#define SNUG_BACKEND_OPS_LATENT_H

#include "backend/tensor.h"

/* All zero where a stage has no such layer. */
typedef struct LatentBounds {
    uint32_t width;
} LatentBounds;

typedef struct LatentOps {
    void (*run)(Backend *backend);
} LatentOps;

#endif
