/* step.h: one step of work, as plain data. The scheduler writes it and a stage runs it. */
#ifndef SNUG_ENGINE_STEP_H
#define SNUG_ENGINE_STEP_H

#include "backend/backend.h"
#include "engine/sampling.h"

/* A row whose logits are wanted. */
typedef struct Sample {
    uint32_t row;
    uint32_t position; /* Of the token that the logits are about. */

    /* The sequence's tokens. Without `sampling`, the one at `position` is known and only scored. */
    const uint32_t *tokens;
    uint32_t prompt_count;
    const Sampling *sampling;
    const uint64_t *mask; /* A bit for each token that may be drawn. NULL allows all. */

    bool wants_hidden; /* In place of all else, from a model that embeds. */
    bool wants_logprobs;
    uint32_t top_count;
} Sample;

typedef struct SampleResult {
    uint32_t token;
    float logprob;
    uint32_t top_count;
    TokenScore top[TOP_LOGPROBS_MAX];
    const float *hidden;
} SampleResult;

typedef struct SlotCopy {
    uint32_t from;
    uint32_t to;
} SlotCopy;

typedef struct Step {
    Batch batch;
    const Sample *samples; /* In the order of their rows. */
    uint32_t sample_count;
    uint32_t prefill_rows; /* The rest each continue a running stream. */

    /* Snapshots of fixed states: restored before the batch runs, and saved after it. */
    const SlotCopy *restores;
    uint32_t restore_count;
    const SlotCopy *saves;
    uint32_t save_count;
} Step;

#endif
