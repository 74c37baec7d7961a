/* sampler.h: from a row of logits to a token and its logprobs, without sorting the vocabulary.
 * Vector kernels sum it up in blocks, and only blocks that can matter are read token by token.
 * The draw is keyed by seed and position, so it is the same in any batch and after any pause. */
#ifndef SNUG_ENGINE_SAMPLER_H
#define SNUG_ENGINE_SAMPLER_H

#include "backend/cpu/kernels.h"
#include "engine/step.h"

/* For one thread at a time. */
typedef struct Sampler {
    const Kernels *kernels;
    uint32_t vocab_size;
    float *weights;
    uint32_t *tokens; /* The candidates that `weights` belongs to; before that, counts by token. */
    double *histogram;

    uint32_t block_count;
    float *block_bests; /* The highest logit of each. */
    float *block_weights;
} Sampler;

Sampler sampler_layout(Arena *arena, const Kernels *kernels, uint32_t vocab_size);

/* Only then does a draw read the tokens before it. */
bool sampling_has_penalties(const Sampling *sampling);

void sampler_run(const Sampler *sampler, const float *logits, const Sample *sample,
                 SampleResult *result);

#endif
