/* SGLang's budget is a fraction of what is free, and holds only the weights and the KV pool. It
 * measures nothing else: graphs and activations must fit in what the fraction leaves over. */
#include "explain/rules/engines.h"

/* Of a hybrid model's pool, its states take 0.9 for each 1 that tokens do. */
#define HYBRID_TOKEN_SHARE (1 / 1.9)

/* The batch is the largest that it captures, which stands for the largest that it samples too. */
static void choose_batch(const Start *start, Replay *replay) {
    double gib = start->card->total_bytes / GIB;
    bool is_wide = setup_split(start->setup, KNOB_TENSOR_PARALLEL) >= 4;

    double tokens = gib < 20 ? 2048 : gib < 60 ? 4096 : gib < 160 ? 8192 : 16384;
    double batch = gib < 20 ? 8 : gib < 60 ? 128 : gib < 160 ? 256 : 512;
    if (is_wide && gib >= 20) batch = gib < 60 ? 160 : 512;

    replay->step_tokens = setup_or(start->setup, KNOB_STEP_TOKENS, tokens);
    replay->sequences = fmin(setup_or(start->setup, KNOB_SEQUENCES, batch), batch);
}

static double graph_batch(const Start *start, const Replay *replay) {
    if (start->setup->is_eager) return 0;
    return start->setup->graph_batch > 0 ? start->setup->graph_batch : replay->sequences;
}

static double default_fraction(const Start *start, const Replay *replay) {
    uint32_t ranks = setup_ranks(start->setup);
    if (start->era->fraction > 0)
        return ranks >= 16  ? 0.79
               : ranks >= 8 ? 0.81
               : ranks >= 4 ? 0.85
               : ranks >= 2 ? 0.87
                            : start->era->fraction;

    double card_mib = start->card->total_bytes / MIB;
    double reserve_mib = 512 + 1.5 * fmax(replay->step_tokens, 2048) + 128.0 * ranks +
                         2 * graph_batch(start, replay);
    if (card_mib > 60 * 1024) reserve_mib = fmax(reserve_mib, 10 * 1024);

    return fmax(1 - reserve_mib / card_mib, 0) * (start->rank->has_vision ? 0.95 : 1);
}

/* It starts with any pool at all, and refuses the requests that are longer. */
static void size_pool(const Start *start, Replay *replay) {
    const Rank *rank = start->rank;
    Range budget = range_scale(start->free_bytes, replay->fraction.expected);

    Sum sum = sum_with_weights("the budget", budget, rank);
    sum.needs[ITEM_BUFFERS] = overheads.sglang_load;
    if (start->card->is_unified)
        sum.needs[ITEM_BUFFERS] = range_add(overheads.sglang_load, overheads.unified_host);
    replay->sums[HURDLE_POOL] = sum;

    replay->pool_bytes = range_not_negative(range_subtract(budget, sum_needed(&sum)));
    if (rank->state_bytes > 0)
        replay->pool_bytes = range_scale(replay->pool_bytes, HYBRID_TOKEN_SHARE);
}

/* What --max-total-tokens takes off the pool stays free. */
static Range cap_pool(const Start *start, Replay *replay) {
    const Rank *rank = start->rank;
    if (start->setup->pool_tokens == 0) return range_of(0);

    Range cap =
        range_of(start->setup->pool_tokens * (rank->token_bytes + rank->window_token_bytes));
    Range spared = range_not_negative(range_subtract(replay->pool_bytes, cap));

    replay->pool_bytes = range_min(replay->pool_bytes, cap);
    return spared;
}

/* A row of 32-bit slots as long as the context, for each request that may run. */
static Range request_table(const Start *start, const Replay *replay) {
    double requests = start->setup->knobs[KNOB_SEQUENCES];
    Range rows = requests > 0 ? range_of(requests) : (Range){2048, 2048, 4096};
    return range_scale(rows, replay->context * sizeof(int32_t));
}

static void use_the_rest(const Start *start, Replay *replay, Range rest) {
    const Rank *rank = start->rank;
    uint32_t ranks = setup_ranks(start->setup);

    Sum sum = {"left outside the budget", .supply = rest};
    sum.needs[ITEM_BUFFERS] = overheads.sglang_workspace;
    sum.needs[ITEM_REQUEST_TABLE] = request_table(start, replay);
    sum.needs[ITEM_COMMUNICATION] = range_scale(overheads.sglang_rank, ranks > 1 ? ranks : 0);
    sum.needs[ITEM_GRAPHS] = range_scale(overheads.sglang_graph, graph_batch(start, replay));
    if (!start->setup->is_eager) replay->sums[HURDLE_GRAPHS] = sum;

    double logits = rank->samples ? replay->sequences * rank->shape->vocab_size : 0;
    sum.needs[ITEM_ACTIVATIONS] = range_max(range_scale(rank->row_bytes, replay->step_tokens),
                                            range_scale(start->era->sampler_bytes, logits));
    if (rank->has_vision) sum.needs[ITEM_VISION] = overheads.vision_encoder;
    replay->sums[HURDLE_RUNTIME] = sum;
}

void sglang_replay(const Start *start, Replay *replay) {
    choose_batch(start, replay);
    double fraction = setup_or(start->setup, KNOB_FRACTION, default_fraction(start, replay));
    replay->fraction = range_of(fraction);

    size_pool(start, replay);
    Range spared = cap_pool(start, replay);
    use_the_rest(start, replay, range_add(range_scale(start->free_bytes, 1 - fraction), spared));

    Range taken = range_subtract(replay->sums[HURDLE_POOL].supply, spared);
    replay->held_bytes = range_add(range_add(taken, sum_needed(&replay->sums[HURDLE_RUNTIME])),
                                   card_context(setup_ranks(start->setup)));
}
