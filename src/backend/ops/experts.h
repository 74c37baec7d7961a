#ifndef SNUG_BACKEND_OPS_EXPERTS_H
#define SNUG_BACKEND_OPS_EXPERTS_H

#include "backend/tensor.h"

/* All zero where a stage has no such layer. */
typedef struct ExpertBounds {
    uint32_t width;
} ExpertBounds;

typedef struct ExpertOps {
    void (*run)(Backend *backend);
} ExpertOps;

#endif
