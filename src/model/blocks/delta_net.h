#ifndef SNUG_MODEL_BLOCKS_DELTA_NET_H
#define SNUG_MODEL_BLOCKS_DELTA_NET_H

#include "base/json.h"

typedef struct DeltaNetShape {
    uint32_t width;
} DeltaNetShape;

#endif
