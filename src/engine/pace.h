/* pace.h: how many rows of prompts may share a step with running streams.
 * The answers do not depend on the cut, so it can follow the clock. */
#ifndef SNUG_ENGINE_PACE_H
#define SNUG_ENGINE_PACE_H

#include <stdint.h>

/* However slow the machine, a prompt moves on by this much in a step that has room for it. */
#define CHUNK_ROWS_MIN 16

/* What such a step should take, unless the model is too large for any step to be that short. */
#define CHUNK_SECONDS 0.25

typedef struct Step Step;

typedef struct Pace {
    uint32_t chunk_rows;
    double shortest_seconds; /* Of a step with few prompt rows; 0 until there was one. */
} Pace;

#define PACE_AT_START ((Pace){.chunk_rows = CHUNK_ROWS_MIN})

void pace_record(Pace *pace, const Step *step, double seconds);

#endif
