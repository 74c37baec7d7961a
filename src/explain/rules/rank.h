/* rank.h: what the fullest rank of a launch holds. */
#ifndef SNUG_EXPLAIN_RULES_RANK_H
#define SNUG_EXPLAIN_RULES_RANK_H

#include "explain/rules/card.h"
#include "explain/rules/setup.h"
#include "explain/rules/stock.h"

/* In bytes, but for the counts. */
typedef struct Rank {
    const Shape *shape;
    uint32_t layer_count;
    bool has_vision;
    bool samples;

    double weights;
    Range padding;
    Range repacking;    /* On top of the weights, for a moment. */
    double unquantized; /* What the weights were over that, before --quantization. */

    double token_bytes;        /* In layers that see the whole context. */
    double window_token_bytes; /* In those that see `window` tokens. */
    double window;
    double state_bytes; /* For each request. */

    Range row_bytes;         /* Activations, for each token of a step. */
    double expert_row_bytes; /* The part of them in the experts' workspace. */
} Rank;

Rank rank_of(const Stock *stock, const Setup *setup, const Card *card);

/* One node's range, as Parallax assigns it. */
Rank rank_of_layers(const Stock *stock, const Setup *setup, const Card *card, LayerRange layers);

static inline Range rank_weights(const Rank *rank) {
    return range_add(range_of(rank->weights), rank->padding);
}

/* Whether the engines accept this many tensor-parallel ranks. */
bool rank_count_divides(const Shape *shape, uint32_t count);

#endif
