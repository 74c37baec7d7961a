/* bands.h: a step's rows, sorted by expert and cut into bands that are multiplied together. */
#ifndef SNUG_BACKEND_CPU_EXPERTS_BANDS_H
#define SNUG_BACKEND_CPU_EXPERTS_BANDS_H

#include "backend/cpu/experts/route.h"

/* Enough to repay reading an expert, and few enough for their inputs to stay in a core's cache. */
#define EXPERT_BAND_ROWS 64

/* One row's turn in one expert. */
typedef struct Visit {
    uint32_t row;
    float weight;
} Visit;

typedef struct Band {
    const Expert *expert;
    const Visit *visits;
    uint32_t count;
    void *activated; /* Room for `count` rows of the expert's width. */
} Band;

typedef struct Bands {
    Band *items; /* In the order of the experts, and the shared one last. */
    uint32_t count;

    Choice *choices; /* `chosen_count` for each row. */
    Visit *visits;
    uint32_t *ends; /* Of each expert's visits. */
} Bands;

Bands bands_layout(Arena *arena, const OpBounds *bounds);

/* From the choices, which the caller has filled in. */
void bands_sort(Bands *bands, const MixtureRows *rows, const Mixture *mixture);

#endif
