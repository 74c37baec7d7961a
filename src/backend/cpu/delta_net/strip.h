/* strip.h: the delta rule on a strip of one head's matrix.
 *
 * Value dimensions do not meet, so a matrix is kept as strips of [key_dim, DELTA_NET_STRIP], and a
 * strip stays in the nearest cache while a tile of tokens goes by. Each token makes one pass: it
 * updates a row, and adds that row to its own output and to what the next token's key recalls.
 * Every sum runs in the order of the rows, so the place where a tile starts changes nothing. */
#ifndef SNUG_BACKEND_CPU_DELTA_NET_STRIP_H
#define SNUG_BACKEND_CPU_DELTA_NET_STRIP_H

#include "backend/ops/delta_net.h"

typedef struct DeltaToken {
    const float *query;
    const float *key;
    float decay;
    float strength;
} DeltaToken;

typedef struct Strip {
    float *state;
    uint32_t key_dim;

    const DeltaToken *tokens;
    uint32_t token_count;

    /* DELTA_NET_STRIP values for each token, which its outputs replace. */
    float *values;
    size_t value_stride;

    const float *prefetch; /* A strip to fetch meanwhile. */
} Strip;

typedef void StripKernel(const Strip *strip);

/* The last token has no next, and what its own key recalls goes unused. */
static inline const float *strip_next_key(const Strip *strip, uint32_t token) {
    return strip->tokens[min_u32(token + 1, strip->token_count - 1)].key;
}

void strip_advance_reference(const Strip *strip);
void strip_advance_avx2(const Strip *strip);
void strip_advance_neon(const Strip *strip);

#endif
