#ifndef SNUG_BACKEND_OPS_DELTA_NET_H
#define SNUG_BACKEND_OPS_DELTA_NET_H

#include "backend/tensor.h"

/* All zero where a stage has no such layer. */
typedef struct DeltaNetBounds {
    uint32_t width;
} DeltaNetBounds;

typedef struct DeltaNetOps {
    void (*run)(Backend *backend);
} DeltaNetOps;

#endif
