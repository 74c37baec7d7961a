/* engines.h: each engine's own rules, for replay.c. */
#ifndef SNUG_EXPLAIN_RULES_ENGINES_H
#define SNUG_EXPLAIN_RULES_ENGINES_H

#include "explain/rules/replay.h"

typedef struct Start {
    const Rank *rank;
    const Setup *setup;
    const Card *card;
    const Era *era;
    Range free_bytes;
} Start;

/* A sum that the weights are already part of. */
Sum sum_with_weights(const char *supply_name, Range supply, const Rank *rank);

Range sum_needed(const Sum *sum);

/* These fill in what follows loading. The margins and the pool's tokens are left to the caller. */
void vllm_replay(const Start *start, Replay *replay);
void sglang_replay(const Start *start, Replay *replay);

#endif
