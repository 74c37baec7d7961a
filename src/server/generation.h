/* generation.h: the fields that say how text is sampled and where it ends, in every API. */
#ifndef SNUG_SERVER_GENERATION_H
#define SNUG_SERVER_GENERATION_H

#include "server/api.h"

/* Prompts times samples. */
#define CHOICES_MAX 256

/* What an API calls the fields that have several names. */
typedef struct GenerationNames {
    const char *max_tokens;
    const char *stop;
} GenerationNames;

typedef struct Generation {
    RequestSpec spec; /* For every choice, less its prompt. */
    uint32_t samples; /* Choices for each prompt. */
    bool has_seed;
    bool streams;
    bool may_be_empty; /* Whether 0 tokens may be asked for. */
} Generation;

#define GENERATION_PLAIN ((Generation){.spec.max_tokens = UINT32_MAX, .samples = 1})

/* Adds to GENERATION_PLAIN, or to the caller's own defaults. */
bool generation_read(const Call *call, GenerationNames names, Generation *generation, Error *err);

/* A request for each choice of each prompt. Leaves the draft's details to the caller. */
bool generation_draft(const Call *call, const Generation *generation, const Tokens *prompts,
                      uint32_t prompt_count, Draft *draft, Refusal *refusal);

#endif
