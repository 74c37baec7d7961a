/* setup.h: the flags of a launch that bear on memory. */
#ifndef SNUG_EXPLAIN_RULES_SETUP_H
#define SNUG_EXPLAIN_RULES_SETUP_H

#include "base/error.h"
#include "explain/launch.h"

/* Those that a fix may change. */
typedef enum Knob {
    KNOB_TENSOR_PARALLEL,
    KNOB_PIPELINE_PARALLEL,
    KNOB_FRACTION,
    KNOB_CONTEXT,
    KNOB_SEQUENCES,
    KNOB_STEP_TOKENS,
    KNOB_COUNT,
} Knob;

/* A number is 0 where the engine's default applies. */
typedef struct Setup {
    LaunchEngine engine;
    uint32_t version;
    double knobs[KNOB_COUNT];

    bool fits_context; /* --max-model-len auto. */
    bool cache_is_fp8;
    bool quantizes_to_fp8;
    bool is_f32;
    bool is_eager;
    bool pools;
    bool skips_vision;
    double graph_batch;
    double pool_bytes;
    double pool_tokens;
    double offloaded_bytes;
    double unexplained_bytes; /* What a log shows was taken from the pool, beyond the sums. */

    /* A flag that the replay leaves out, and whether it may save memory as well as cost it. */
    const char *unmodelled;
    bool unmodelled_may_save;
} Setup;

/* Fails for a value that the engine would refuse too. */
bool setup_read(const Launch *launch, uint32_t version, Setup *setup, Error *err);

static inline uint32_t setup_split(const Setup *setup, Knob knob) {
    return setup->knobs[knob] > 0 ? (uint32_t)setup->knobs[knob] : 1;
}

static inline uint32_t setup_ranks(const Setup *setup) {
    return setup_split(setup, KNOB_TENSOR_PARALLEL) * setup_split(setup, KNOB_PIPELINE_PARALLEL);
}

/* The knob's value, or `fallback` where none was given. */
static inline double setup_or(const Setup *setup, Knob knob, double fallback) {
    return setup->knobs[knob] > 0 ? setup->knobs[knob] : fallback;
}

/* The name to write in this engine's command, without its dashes. */
const char *knob_name(LaunchEngine engine, Knob knob);

/* The flag that sets it in a launch, under any spelling; or NULL. */
const LaunchFlag *knob_flag(const Launch *launch, Knob knob);

#endif
