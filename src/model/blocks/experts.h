#ifndef SNUG_MODEL_BLOCKS_EXPERTS_H
#define SNUG_MODEL_BLOCKS_EXPERTS_H

#include "base/json.h"

typedef struct ExpertShape {
    uint32_t width;
} ExpertShape;

#endif
