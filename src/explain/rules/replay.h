/* replay.h: an engine's start-up, as the sums that must each come out above zero. */
#ifndef SNUG_EXPLAIN_RULES_REPLAY_H
#define SNUG_EXPLAIN_RULES_REPLAY_H

#include "explain/rules/rank.h"

/* Ordered, so that the worst of several is the greatest. */
typedef enum Verdict {
    VERDICT_STARTS,
    VERDICT_UNKNOWN,
    VERDICT_AT_RISK,
    VERDICT_FAILS,
} Verdict;

/* In the order in which an engine meets them. */
typedef enum Hurdle {
    HURDLE_BUDGET_IS_FREE,
    HURDLE_WEIGHTS_IN_CARD,
    HURDLE_WEIGHTS_IN_BUDGET,
    HURDLE_LOAD_PEAK,
    HURDLE_POOL,
    HURDLE_GRAPHS,
    HURDLE_RUNTIME,
    HURDLE_COUNT,
} Hurdle;

typedef enum Item {
    ITEM_BUDGET,
    ITEM_OTHERS,
    ITEM_WEIGHTS,
    ITEM_PADDING,
    ITEM_REPACKING,
    ITEM_ACTIVATIONS,
    ITEM_VISION,
    ITEM_BUFFERS,
    ITEM_UNEXPLAINED,
    ITEM_POOL,
    ITEM_REQUEST_TABLE,
    ITEM_COMMUNICATION,
    ITEM_GRAPHS,
    ITEM_WARM_UP,
    ITEM_ONE_REQUEST,
    ITEM_COUNT,
} Item;

typedef struct Sum {
    const char *supply_name; /* NULL where the engine has no such hurdle. */
    Range supply;
    Range needs[ITEM_COUNT];
    Range margin;
} Sum;

typedef struct Replay {
    Rank rank;
    Sum sums[HURDLE_COUNT];

    /* As given, or the engine's defaults. */
    Range fraction;
    double context;
    double sequences;
    double step_tokens;

    Range pool_bytes;
    Range pool_tokens;
    Range held_bytes; /* All that the process keeps from others once it serves. */
} Replay;

/* Where the version is unknown, the ranges cover each era that it may be of. */
Replay replay_run(const Rank *rank, const Setup *setup, const Card *card);

Verdict sum_verdict(const Sum *sum);
Verdict replay_verdict(const Replay *replay);

/* VERDICT_UNKNOWN for a stage that this launch does not have. */
Verdict replay_stage_verdict(const Replay *replay, LaunchStage stage);

/* The first with the replay's verdict; HURDLE_POOL for one that starts. */
Hurdle replay_decider(const Replay *replay);

LaunchStage hurdle_stage(Hurdle hurdle);
const char *item_name(Item item);

#endif
