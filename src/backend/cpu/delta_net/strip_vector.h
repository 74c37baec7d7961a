/* strip_vector.h: the delta rule, for whichever Vec was included before it. */
#ifndef SNUG_BACKEND_CPU_DELTA_NET_STRIP_VECTOR_H
#define SNUG_BACKEND_CPU_DELTA_NET_STRIP_VECTOR_H

#include "backend/cpu/delta_net/strip.h"

_Static_assert(sizeof(Vec) == DELTA_NET_STRIP * sizeof(float), "a row of a strip is one Vec");

static Vec recall(const Strip *strip) {
    const float *key = strip->tokens[0].key;
    Vec recalled = vec_of(0);

    for (size_t k = 0; k < strip->key_dim; k++)
        recalled = vec_fma(vec_of(key[k]), vec_load(strip->state + k * DELTA_NET_STRIP), recalled);
    return recalled;
}

/* Returns what the next token's key recalls. */
static Vec advance(Strip strip, uint32_t number, Vec recalled) {
    DeltaToken token = strip.tokens[number];
    const float *next_key = strip_next_key(&strip, number);
    float *values = strip.values + number * strip.value_stride;

    Vec decay = vec_of(token.decay);
    Vec surprise = vec_sub(vec_load(values), vec_mul(decay, recalled));
    Vec change = vec_mul(vec_of(token.strength), surprise);

    const float *ahead = number + 1 == strip.token_count ? strip.prefetch : strip.state;
    Vec out = vec_of(0);
    Vec next = vec_of(0);

    for (size_t k = 0; k < strip.key_dim; k++) {
        float *stored = strip.state + k * DELTA_NET_STRIP;
        __builtin_prefetch(ahead + k * DELTA_NET_STRIP);

        Vec row = vec_fma(vec_of(token.key[k]), change, vec_mul(decay, vec_load(stored)));
        vec_store(stored, row);
        out = vec_fma(vec_of(token.query[k]), row, out);
        next = vec_fma(vec_of(next_key[k]), row, next);
    }

    vec_store(values, out);
    return next;
}

static void advance_tokens(const Strip *strip) {
    Vec recalled = recall(strip);
    for (uint32_t i = 0; i < strip->token_count; i++) recalled = advance(*strip, i, recalled);
}

#endif
