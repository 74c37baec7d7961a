#include "backend/cpu/delta_net/strip.h"

static void recall(const Strip *strip, float *restrict recalled) {
    const float *key = strip->tokens[0].key;

    for (size_t k = 0; k < strip->key_dim; k++) {
        const float *row = strip->state + k * DELTA_NET_STRIP;
        for (size_t i = 0; i < DELTA_NET_STRIP; i++) recalled[i] += key[k] * row[i];
    }
}

static void advance(const Strip *strip, uint32_t number, float *restrict recalled) {
    DeltaToken token = strip->tokens[number];
    const float *next_key = strip_next_key(strip, number);
    float *values = strip->values + number * strip->value_stride;

    float change[DELTA_NET_STRIP];
    for (size_t i = 0; i < DELTA_NET_STRIP; i++) {
        change[i] = token.strength * (values[i] - token.decay * recalled[i]);
        recalled[i] = 0;
    }

    float out[DELTA_NET_STRIP] = {0};
    for (size_t k = 0; k < strip->key_dim; k++) {
        float *restrict row = strip->state + k * DELTA_NET_STRIP;

        for (size_t i = 0; i < DELTA_NET_STRIP; i++) {
            row[i] = token.decay * row[i] + token.key[k] * change[i];
            out[i] += token.query[k] * row[i];
            recalled[i] += next_key[k] * row[i];
        }
    }
    memcpy(values, out, sizeof out);
}

void strip_advance_reference(const Strip *strip) {
    float recalled[DELTA_NET_STRIP] = {0};
    recall(strip, recalled);

    for (uint32_t i = 0; i < strip->token_count; i++) advance(strip, i, recalled);
}
