#include "explain/rules/fix.h"

#include <stdlib.h>

#define CONTEXT_LEAST 2048
#define USEFUL_POOL_TOKENS 8192

/* The least fraction that starts holds one request, so one that is raised goes a little further. */
#define PERCENT_SPARE 2

static const struct {
    double sequences;
    double step_tokens;
} trims[TRIMS] = {{INFINITY, INFINITY}, {256, INFINITY}, {64, 4096}, {16, 2048}};

bool concession_next(Concession *concession, double longest_context) {
    if (++concession->trim < TRIMS) return true;

    double context = concession->context > 0 ? concession->context : longest_context;
    *concession = (Concession){.context = exp2(ceil(log2(context)) - 1)};
    return concession->context >= CONTEXT_LEAST;
}

Setup concession_apply(Concession concession, const Service *service) {
    const Replay *replay = &service->replay;
    Setup setup = service->setup;

    if (concession.context > 0 && concession.context < replay->context && !setup.fits_context)
        setup.knobs[KNOB_CONTEXT] = concession.context;
    if (trims[concession.trim].sequences < replay->sequences)
        setup.knobs[KNOB_SEQUENCES] = trims[concession.trim].sequences;
    if (trims[concession.trim].step_tokens < replay->step_tokens)
        setup.knobs[KNOB_STEP_TOKENS] = trims[concession.trim].step_tokens;
    return setup;
}

bool trial_starts(const Rank *rank, const Setup *trial, const Card *card, bool on_any_version,
                  Replay *replay) {
    *replay = replay_run(rank, trial, card);
    if (replay_verdict(replay) != VERDICT_STARTS) return false;

    /* vLLM checks its pool against the context itself. */
    double useful = fmin(replay->context, USEFUL_POOL_TOKENS);
    if (trial->pool_tokens > 0) useful = fmin(useful, trial->pool_tokens - 1);
    if (trial->engine == LAUNCH_SGLANG && replay->pool_tokens.low < useful) return false;
    if (!on_any_version || trial->version == 0) return true;

    Setup pasted = *trial;
    pasted.version = 0;
    Replay other = replay_run(rank, &pasted, card);
    return replay_verdict(&other) == VERDICT_STARTS;
}

typedef struct Search {
    const Service *service;
    const Card *card;
    int percent_max;
} Search;

/* The fraction that starts and is nearest to the one in force, or 0. */
static int nearest_percent(const Search *search, const Rank *rank, Setup trial,
                           bool on_any_version) {
    int given = (int)lround(search->service->replay.fraction.expected * 100);
    int best = 0;
    int spare = PERCENT_SPARE;

    for (int percent = 1; percent <= search->percent_max; percent++) {
        Replay replay;
        trial.knobs[KNOB_FRACTION] = percent / 100.0;
        if (!trial_starts(rank, &trial, search->card, on_any_version, &replay)) continue;

        if (best == 0 || percent <= given || (best > given && spare-- > 0)) best = percent;
    }
    return best;
}

static bool try_fractions(const Search *search, Setup trial, Fix *fix) {
    Rank rank = service_rank(search->service, &trial);
    Replay replay;

    bool may_stay = search->service->replay.fraction.high * 100 <= search->percent_max;
    if (!may_stay || !trial_starts(&rank, &trial, search->card, false, &replay)) {
        if (replay_run(&rank, &trial, search->card).sums[HURDLE_WEIGHTS_IN_CARD].margin.low < 0)
            return false;

        int percent = nearest_percent(search, &rank, trial, true);
        if (percent == 0) percent = nearest_percent(search, &rank, trial, false);
        if (percent == 0) return false;

        trial.knobs[KNOB_FRACTION] = percent / 100.0;
        replay = replay_run(&rank, &trial, search->card);
    }

    *fix = (Fix){.exists = true, .setup = trial, .pool_tokens = replay.pool_tokens};
    return true;
}

/* Layers are shared by as many ranks as the heads allow, and a pipeline takes the others. */
static Setup spread_over(Setup trial, const Shape *shape, uint32_t ranks) {
    uint32_t ways = ranks;
    while (ways > 1 && (ranks % ways != 0 || !rank_count_divides(shape, ways))) ways--;
    CHECK(ways > 0);

    if (ways != setup_split(&trial, KNOB_TENSOR_PARALLEL)) trial.knobs[KNOB_TENSOR_PARALLEL] = ways;
    if (ranks / ways != setup_split(&trial, KNOB_PIPELINE_PARALLEL))
        trial.knobs[KNOB_PIPELINE_PARALLEL] = (uint32_t)(ranks / ways);
    return trial;
}

static bool try_trims(const Search *search, Concession concession, uint32_t ranks, Fix *fix) {
    const Service *service = search->service;

    for (concession.trim = 0; concession.trim < TRIMS; concession.trim++) {
        Setup trial = concession_apply(concession, service);
        if (ranks != setup_ranks(&trial) || !service_splits_evenly(service, &trial))
            trial = spread_over(trial, &service->stock->subject.shape, ranks);
        if (try_fractions(search, trial, fix)) return true;
    }
    return false;
}

/* Only this machine's: more machines take more than a flag. */
static uint32_t ranks_available(const Search *search) {
    size_t named = search->service->launch->gpus.count;
    uint32_t cards = search->card->per_machine;

    return max_u32(named > 0 ? (uint32_t)min_size(named, cards) : cards,
                   setup_ranks(&search->service->setup));
}

/* As many as it has, or the nearest fewer that can share the heads. */
static uint32_t ranks_to_start_from(const Service *service) {
    Setup setup = service->setup;
    while (!service_splits_evenly(service, &setup))
        setup.knobs[KNOB_TENSOR_PARALLEL] = setup_split(&setup, KNOB_TENSOR_PARALLEL) - 1;
    return setup_ranks(&setup);
}

Fix fix_find(const Service *service, const Card *card, int percent_max) {
    Search search = {service, card, percent_max};
    uint32_t most = ranks_available(&search);
    Concession concession = {0};
    Fix fix = {0};

    do {
        for (uint32_t ranks = ranks_to_start_from(service);; ranks = min_u32(2 * ranks, most)) {
            if (try_trims(&search, concession, ranks, &fix)) return fix;
            if (ranks == most) break;
        }
        concession.trim = TRIMS - 1;
    } while (concession_next(&concession, service->replay.context));
    return fix;
}
