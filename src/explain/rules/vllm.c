/* vLLM's budget is a fraction of the whole card. It profiles one step at the largest batch, and the
 * KV pool is what the budget has left. */
#include "explain/rules/engines.h"

#define BLOCK_TOKENS 16
#define UNCHUNKED_CONTEXT_MAX 32768

static void choose_batch(const Start *start, Replay *replay) {
    const Card *card = start->card;
    bool is_large = card->total_bytes >= 70.0 * GIB && strncmp(card->name, "A100", 4) != 0;
    double sequences = is_large ? 1024 : 256;
    double tokens = is_large ? 8192 : 2048;

    if (start->era->budgets_graphs && card->total_bytes >= 160.0 * GIB) tokens = 16384;
    if (start->era->prefills_whole) {
        sequences = 256;
        tokens = replay->context > UNCHUNKED_CONTEXT_MAX ? 2048 : fmax(replay->context, 2048);
    }

    replay->step_tokens = setup_or(start->setup, KNOB_STEP_TOKENS, tokens);
    replay->sequences =
        fmin(setup_or(start->setup, KNOB_SEQUENCES, sequences), replay->step_tokens);
}

static double logit_count(const Start *start, const Replay *replay) {
    return start->rank->samples ? replay->sequences * start->rank->shape->vocab_size : 0;
}

/* The layers' rows are freed before sampling, all but the last hidden ones and, under some
 * kernels, the experts' workspace. */
static Range activations(const Start *start, const Replay *replay) {
    Range layers = range_scale(start->rank->row_bytes, replay->step_tokens);
    Range sampler = range_scale(start->era->sampler_bytes, logit_count(start, replay));
    double hidden = replay->step_tokens * start->rank->shape->width * 2;

    sampler.high += replay->step_tokens * start->rank->expert_row_bytes;
    return range_max(layers, range_add(sampler, range_of(hidden)));
}

/* One is captured for 1, 2 and 4 tokens, each eighth size up to 256, and then each sixteenth. */
static Range graphs(const Start *start, const Replay *replay) {
    const Shape *shape = start->rank->shape;
    if (start->setup->is_eager) return range_of(0);

    double largest = start->setup->graph_batch;
    if (largest == 0)
        largest =
            shape->experts.naming == EXPERTS_GPT_OSS ? 1024 : fmin(2 * replay->sequences, 512);
    largest = fmin(largest, replay->step_tokens);

    double count = 3 + fmin(largest, 256) / 8 + fmax(largest - 256, 0) / 16;
    bool is_mixture = shape->experts.routing.expert_count > 0;
    return range_scale(is_mixture ? overheads.vllm_mixture_graph : overheads.vllm_dense_graph,
                       count * start->rank->layer_count);
}

/* It refuses to start unless the pool holds one request of the full length. */
static double one_request(const Start *start, const Replay *replay) {
    const Rank *rank = start->rank;
    double tokens = start->setup->fits_context ? BLOCK_TOKENS : replay->context;
    double windowed = fmin(rank->window + replay->step_tokens, tokens);

    return tokens * rank->token_bytes + windowed * rank->window_token_bytes + rank->state_bytes;
}

static Sum profile(const Start *start, const Replay *replay, const char *name, Range supply) {
    bool is_parallel = setup_split(start->setup, KNOB_TENSOR_PARALLEL) > 1;
    Sum sum = sum_with_weights(name, supply, start->rank);

    sum.needs[ITEM_ACTIVATIONS] = activations(start, replay);
    sum.needs[ITEM_BUFFERS] = is_parallel ? overheads.vllm_other_parallel : overheads.vllm_other;

    if (start->card->is_unified)
        sum.needs[ITEM_BUFFERS] = range_add(sum.needs[ITEM_BUFFERS], overheads.unified_host);
    if (start->rank->has_vision) sum.needs[ITEM_VISION] = overheads.vision_encoder;
    return sum;
}

static void size_pool_from_budget(const Start *start, Replay *replay, Range budget) {
    Sum sum = profile(start, replay, "the budget", budget);
    sum.needs[ITEM_UNEXPLAINED] = range_of(start->setup->unexplained_bytes);

    if (start->era->budgets_graphs) sum.needs[ITEM_GRAPHS] = graphs(start, replay);
    if (start->era->counts_others)
        sum.needs[ITEM_OTHERS] =
            range_subtract(range_of(start->card->total_bytes), start->free_bytes);

    replay->pool_bytes = range_not_negative(range_subtract(budget, sum_needed(&sum)));
    replay->sums[HURDLE_WEIGHTS_IN_BUDGET] = sum_with_weights("the budget", budget, start->rank);
    replay->sums[HURDLE_POOL] = sum;
    replay->sums[HURDLE_GRAPHS] = (Sum){
        .supply_name = "free on the card",
        .supply = start->free_bytes,
        .needs = {[ITEM_BUDGET] = budget},
    };

    /* Then what others hold is inside the budget, and must not count twice. */
    if (start->era->counts_others) {
        replay->sums[HURDLE_GRAPHS].supply_name = "the whole card";
        replay->sums[HURDLE_GRAPHS].supply = range_of(start->card->total_bytes);
    }
}

static void take_pool_as_given(const Start *start, Replay *replay) {
    replay->pool_bytes = range_of(start->setup->pool_bytes);
    replay->sums[HURDLE_POOL] = (Sum){"--kv-cache-memory-bytes", .supply = replay->pool_bytes};
    replay->sums[HURDLE_GRAPHS] = profile(start, replay, "free on the card", start->free_bytes);
    replay->sums[HURDLE_GRAPHS].needs[ITEM_POOL] = replay->pool_bytes;
}

/* What comes after the pool, and that no budget counted. */
static void capture(const Start *start, Replay *replay) {
    Sum *sum = &replay->sums[HURDLE_GRAPHS];
    bool has_budget = start->setup->pool_bytes == 0;
    bool is_measured = has_budget && start->era->grows_pool;

    if (!has_budget || !start->era->budgets_graphs) sum->needs[ITEM_GRAPHS] = graphs(start, replay);
    if (!is_measured)
        sum->needs[ITEM_WARM_UP] = range_add(
            overheads.vllm_late_workspace,
            range_scale(overheads.stranded_logits, logit_count(start, replay) * sizeof(float)));

    replay->held_bytes = range_add(sum_needed(sum), card_context(setup_ranks(start->setup)));
    replay->held_bytes =
        range_subtract(replay->held_bytes, replay->sums[HURDLE_POOL].needs[ITEM_OTHERS]);
    if (is_measured) *sum = (Sum){0};
}

void vllm_replay(const Start *start, Replay *replay) {
    replay->fraction = range_of(setup_or(start->setup, KNOB_FRACTION, start->era->fraction));
    choose_batch(start, replay);

    Range budget = range_scale(replay->fraction, start->card->total_bytes);
    if (start->era->grows_pool) budget = range_min(budget, start->free_bytes);
    if (start->era->checks_free)
        replay->sums[HURDLE_BUDGET_IS_FREE] =
            (Sum){"free on the card", start->free_bytes, .needs = {[ITEM_BUDGET] = budget}};

    if (start->setup->pool_bytes > 0)
        take_pool_as_given(start, replay);
    else
        size_pool_from_budget(start, replay, budget);

    replay->sums[HURDLE_POOL].needs[ITEM_ONE_REQUEST] = range_of(one_request(start, replay));
    capture(start, replay);
}
