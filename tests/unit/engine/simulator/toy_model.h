/* toy_model.h: a model whose cache is a number for each token, and whose output depends on all of
 * them. So a page that is stale, missing or another's changes the answer. */
#ifndef SNUG_TESTS_SIMULATOR_TOY_MODEL_H
#define SNUG_TESTS_SIMULATOR_TOY_MODEL_H

#include "unit/unit.h"

#define TOY_VOCAB 4
#define TOY_WIDTH 2
#define TOY_CONTEXT 200

/* `context` is the sum of the cells before this one. */
static inline uint64_t toy_cell(uint64_t context, uint32_t token) {
    return hash_mix(context + token);
}

/* Mostly 0, so that drafts are often right. `allowed` has a bit for each token. */
static inline uint32_t toy_token(uint64_t context, uint64_t seed, uint64_t allowed) {
    uint32_t token = hash_mix(context + seed) % 32;
    if (token >= TOY_VOCAB) token = 0;

    while (!(allowed >> token & 1)) token = (token + 1) % TOY_VOCAB;
    return token;
}

static inline float toy_score(uint64_t context) {
    return (float)(context >> 44) + 1;
}

#endif
