/* rope.h: rotary position settings, and the frequencies that they give. */
#ifndef SNUG_MODEL_ROPE_H
#define SNUG_MODEL_ROPE_H

#include "base/json.h"

typedef enum RopeScaling {
    ROPE_PLAIN,
    ROPE_LINEAR,
    ROPE_LLAMA3,
    ROPE_YARN,
} RopeScaling;

typedef struct Rope {
    RopeScaling scaling;
    float theta;
    float rotated_share; /* Of the dimensions of a head. */
    float factor;
    uint32_t original_context;
    float amplitude; /* Multiplies the cosines and sines. */

    /* Scaling blends in between these numbers of turns over the original context. */
    float few_turns;
    float many_turns;
    bool rounds_blend; /* YaRN's "truncate". */
} Rope;

/* Reads transformers 4's rope_theta and rope_scaling, or transformers 5's rope_parameters.
 * `rope` comes in with the default theta and rotated share.
 * `context` comes in as max_position_embeddings, and YaRN may raise it. */
bool rope_read(const json_t *config, uint32_t *context, Rope *rope, Error *err);

/* Radians for each position, for dimension pair `pair`. */
float rope_frequency(const Rope *rope, uint32_t head_dim, uint32_t pair);

#endif
