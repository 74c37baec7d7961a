/* route.h: which experts a row goes through, and how much each counts. */
#ifndef SNUG_BACKEND_CPU_EXPERTS_ROUTE_H
#define SNUG_BACKEND_CPU_EXPERTS_ROUTE_H

#include <math.h>

#include "backend/cpu/ops.h"

typedef struct Choice {
    uint32_t expert;
    float weight;
} Choice;

/* A float for each expert, in both. */
typedef struct RouteScratch {
    float *scores;
    float *keys;
} RouteScratch;

static inline float route_sigmoid(float logit) {
    return 1 / (1 + expf(-logit));
}

/* Writes `chosen_count` different experts, whatever the logits hold. */
void route_row(const Kernels *kernels, const Mixture *mixture, const float *logits,
               RouteScratch scratch, Choice *choices);

#endif
