#include "explain/rules/engines.h"

Sum sum_with_weights(const char *supply_name, Range supply, const Rank *rank) {
    return (Sum){
        .supply_name = supply_name,
        .supply = supply,
        .needs = {[ITEM_WEIGHTS] = range_of(rank->weights), [ITEM_PADDING] = rank->padding},
    };
}

Range sum_needed(const Sum *sum) {
    Range total = {0};
    for (Item item = 0; item < ITEM_COUNT; item++) total = range_add(total, sum->needs[item]);
    return total;
}

static void replay_loading(const Start *start, Replay *replay) {
    const Rank *rank = start->rank;
    Sum loading = sum_with_weights("free on the card", start->free_bytes, rank);
    replay->sums[HURDLE_WEIGHTS_IN_CARD] = loading;

    Range peak = rank->repacking;
    if (!start->era->quantizes_by_layer) peak.high += rank->unquantized;
    if (peak.high == 0) return;

    loading.needs[ITEM_REPACKING] = peak;
    replay->sums[HURDLE_LOAD_PEAK] = loading;
}

static Replay replay_era(const Start *start) {
    const Rank *rank = start->rank;
    Replay replay = {
        .rank = *rank,
        .context = setup_or(start->setup, KNOB_CONTEXT, rank->shape->context_max),
        .held_bytes = rank_weights(rank),
    };

    replay_loading(start, &replay);
    if (start->era->engine == LAUNCH_VLLM) vllm_replay(start, &replay);
    if (start->era->engine == LAUNCH_SGLANG) sglang_replay(start, &replay);

    for (Sum *sum = replay.sums; sum < replay.sums + HURDLE_COUNT; sum++)
        sum->margin = range_subtract(sum->supply, sum_needed(sum));

    /* Both engines report a pool in tokens of every layer, windowed or not. */
    double token_bytes = rank->token_bytes + rank->window_token_bytes;
    if (token_bytes > 0) replay.pool_tokens = range_scale(replay.pool_bytes, 1 / token_bytes);
    return replay;
}

static void widen_sum(Sum *sum, const Sum *other) {
    if (!other->supply_name) return;
    if (!sum->supply_name) *sum = *other;

    sum->supply = range_widen(sum->supply, other->supply);
    sum->margin = range_widen(sum->margin, other->margin);
    for (Item item = 0; item < ITEM_COUNT; item++)
        sum->needs[item] = range_widen(sum->needs[item], other->needs[item]);
}

static void widen(Replay *replay, const Replay *other) {
    for (Hurdle hurdle = 0; hurdle < HURDLE_COUNT; hurdle++)
        widen_sum(&replay->sums[hurdle], &other->sums[hurdle]);

    replay->fraction = range_widen(replay->fraction, other->fraction);
    replay->pool_bytes = range_widen(replay->pool_bytes, other->pool_bytes);
    replay->pool_tokens = range_widen(replay->pool_tokens, other->pool_tokens);
    replay->held_bytes = range_widen(replay->held_bytes, other->held_bytes);
}

Replay replay_run(const Rank *rank, const Setup *setup, const Card *card) {
    Era eras[ERAS_MAX];
    size_t count = eras_find(setup->engine, setup->version, eras);

    Start start = {rank, setup, card, eras, card_free(card, setup_ranks(setup))};
    Replay replay = replay_era(&start);

    for (start.era++; start.era < eras + count; start.era++) {
        Replay other = replay_era(&start);
        widen(&replay, &other);
    }
    return replay;
}

Verdict sum_verdict(const Sum *sum) {
    if (sum->margin.high < 0) return VERDICT_FAILS;
    return sum->margin.low < 0 ? VERDICT_AT_RISK : VERDICT_STARTS;
}

Hurdle replay_decider(const Replay *replay) {
    Hurdle decider = HURDLE_POOL;
    Verdict worst = VERDICT_STARTS;

    for (Hurdle hurdle = 0; hurdle < HURDLE_COUNT; hurdle++) {
        if (sum_verdict(&replay->sums[hurdle]) <= worst) continue;
        decider = hurdle;
        worst = sum_verdict(&replay->sums[hurdle]);
    }
    return decider;
}

Verdict replay_verdict(const Replay *replay) {
    return sum_verdict(&replay->sums[replay_decider(replay)]);
}

Verdict replay_stage_verdict(const Replay *replay, LaunchStage stage) {
    Verdict worst = VERDICT_UNKNOWN;

    for (Hurdle hurdle = 0; hurdle < HURDLE_COUNT; hurdle++) {
        const Sum *sum = &replay->sums[hurdle];
        if (hurdle_stage(hurdle) != stage || !sum->supply_name) continue;
        if (worst == VERDICT_UNKNOWN || sum_verdict(sum) > worst) worst = sum_verdict(sum);
    }
    return worst;
}

LaunchStage hurdle_stage(Hurdle hurdle) {
    static const LaunchStage stages[HURDLE_COUNT] = {
        [HURDLE_BUDGET_IS_FREE] = LAUNCH_STAGE_STARTUP_FREE,
        [HURDLE_WEIGHTS_IN_CARD] = LAUNCH_STAGE_WEIGHTS,
        [HURDLE_WEIGHTS_IN_BUDGET] = LAUNCH_STAGE_WEIGHTS,
        [HURDLE_LOAD_PEAK] = LAUNCH_STAGE_LOAD_PEAK,
        [HURDLE_POOL] = LAUNCH_STAGE_KV,
        [HURDLE_GRAPHS] = LAUNCH_STAGE_GRAPHS,
        [HURDLE_RUNTIME] = LAUNCH_STAGE_RUNTIME,
    };
    return stages[hurdle];
}

const char *item_name(Item item) {
    static const char *const names[ITEM_COUNT] = {
        [ITEM_BUDGET] = "the budget",
        [ITEM_OTHERS] = "other processes",
        [ITEM_WEIGHTS] = "weights",
        [ITEM_PADDING] = "padding for the MXFP4 kernels",
        [ITEM_REPACKING] = "copies made while loading",
        [ITEM_ACTIVATIONS] = "activations and sampling",
        [ITEM_VISION] = "the vision encoder's activations",
        [ITEM_BUFFERS] = "libraries' buffers",
        [ITEM_UNEXPLAINED] = "more, going by the log",
        [ITEM_POOL] = "the KV pool",
        [ITEM_REQUEST_TABLE] = "the table of requests' tokens",
        [ITEM_COMMUNICATION] = "buffers between ranks",
        [ITEM_GRAPHS] = "CUDA graphs",
        [ITEM_WARM_UP] = "the warm-up after capture",
        [ITEM_ONE_REQUEST] = "KV cache for one request",
    };
    return names[item];
}
