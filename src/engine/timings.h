/* timings.h: how long requests take, and how large they are, as histograms.
 * The engine's thread writes them, and any thread may read them. */
#ifndef SNUG_ENGINE_TIMINGS_H
#define SNUG_ENGINE_TIMINGS_H

#include <stdatomic.h>

#include "engine/engine.h"

#define HISTOGRAM_BOUNDS_MAX 24

typedef enum Measure {
    MEASURE_FIRST_TOKEN,
    MEASURE_BETWEEN_TOKENS,
    MEASURE_PER_TOKEN,
    MEASURE_WHOLE,
    MEASURE_QUEUE,
    MEASURE_PREFILL,
    MEASURE_DECODE,
    MEASURE_PROMPT_TOKENS,
    MEASURE_GENERATED_TOKENS,
    MEASURE_COUNT,
} Measure;

typedef struct Histogram {
    _Atomic uint64_t counts[HISTOGRAM_BOUNDS_MAX + 1]; /* The one after the last bound has none. */
    _Atomic double sum;
} Histogram;

typedef struct Timings {
    Histogram histograms[MEASURE_COUNT];
    _Atomic uint64_t finished[FINISH_CANCELLED + 1];
} Timings;

/* On os_seconds' clock, and 0 until it has happened. */
typedef struct RequestTimes {
    double arrived;
    double started;
    double first_token;
    double last_token;
    uint32_t generated; /* By `last_token`. */
} RequestTimes;

/* Each bucket's upper bound, rising, and then a 0. */
const double *measure_bounds(Measure measure);

/* Before engine_submit. A request that is not given its arrival is not measured. */
void timings_note_arrival(Request *request, double seconds);

void timings_note_start(Request *request);

/* After a step that gave the request tokens, and when it is released. */
void timings_note_progress(Timings *timings, Request *request, bool released);

const Timings *engine_timings(const Engine *engine);

#endif
