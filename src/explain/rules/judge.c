#include "explain/rules/judge.h"

#include "explain/rules/engines.h"
#include "explain/rules/fix.h"

/* How far a fraction is lowered when the log shows a shortage that the ranges do not. */
#define PERCENT_BACK_OFF 3

static void describe_budget(const Service *service, Buffer *out) {
    const Replay *replay = &service->replay;
    const char *flag = knob_name(service->launch->engine, KNOB_FRACTION);

    if (service->setup.knobs[KNOB_FRACTION] > 0)
        buffer_format(out, "--%s %g", flag, replay->fraction.expected);
    else if (replay->fraction.high - replay->fraction.low < 0.005)
        buffer_format(out, "the default --%s (%.2f)", flag, replay->fraction.expected);
    else
        buffer_format(out, "the default --%s (%.2f to %.2f)", flag, replay->fraction.low,
                      replay->fraction.high);
}

static void describe_pool(const Service *service, Buffer *out) {
    const Replay *replay = &service->replay;
    const Sum *sum = &replay->sums[HURDLE_POOL];

    if (service->launch->engine == LAUNCH_SGLANG) {
        describe_budget(service, out);
        buffer_format(out, " gives the weights and the KV pool %s, and the weights take %s",
                      range_text(sum->supply).text, range_text(rank_weights(&replay->rank)).text);
        return;
    }

    if (replay->pool_bytes.high == 0)
        buffer_add_string(out, "nothing is left for the KV pool");
    else
        buffer_format(out, "the KV pool gets %s", range_text(replay->pool_bytes).text);
    buffer_format(out, ", and one request of %s tokens needs %s",
                  count_text((size_t)replay->context).text,
                  range_text(sum->needs[ITEM_ONE_REQUEST]).text);
}

/* Of what an engine allocates after its pool. */
static void describe_rest(const Service *service, Buffer *out) {
    const Sum *sum = &service->replay.sums[service->hurdle];
    Range budget = sum->needs[ITEM_BUDGET];
    Sum rest = *sum;
    rest.needs[ITEM_BUDGET] = range_of(0);

    if (service->setup.pool_bytes > 0) {
        buffer_format(out, "with the KV pool as given it needs %s, and %s is free",
                      range_text(sum_needed(sum)).text, range_text(sum->supply).text);
        return;
    }

    buffer_add_string(out, "the KV pool fills all that ");
    describe_budget(service, out);
    buffer_format(out, " allows, which leaves %s, and what is allocated after it needs %s",
                  range_text(range_not_negative(range_subtract(sum->supply, budget))).text,
                  range_text(sum_needed(&rest)).text);
}

static void describe_sum(const Service *service, Buffer *out) {
    const Sum *sum = &service->replay.sums[service->hurdle];
    SizeText supply = range_text(sum->supply);
    SizeText needed = range_text(sum_needed(sum));
    const char *padding = sum->needs[ITEM_PADDING].high > 0 ? " plus padding" : "";
    SizeText weights = range_text(sum->needs[ITEM_WEIGHTS]);

    switch (service->hurdle) {
    case HURDLE_BUDGET_IS_FREE:
        describe_budget(service, out);
        buffer_format(out, " asks for %s, and %s is free", needed.text, supply.text);
        break;
    case HURDLE_WEIGHTS_IN_CARD:
        buffer_format(out, "one card must hold %s of weights%s, and has %s free", weights.text,
                      padding, supply.text);
        break;
    case HURDLE_WEIGHTS_IN_BUDGET:
        describe_budget(service, out);
        buffer_format(out, " gives a budget of %s, %s %s of weights%s", supply.text,
                      sum->supply.high < sum->needs[ITEM_WEIGHTS].low ? "too small for the"
                                                                      : "against",
                      weights.text, padding);
        break;
    case HURDLE_LOAD_PEAK:
        buffer_format(out, "repacking the weights takes it to %s, and %s is free", needed.text,
                      supply.text);
        break;
    case HURDLE_POOL: describe_pool(service, out); break;
    default: describe_rest(service, out); break;
    }
}

void judge_give_reason(Service *service, Verdict verdict, LaunchStage stage) {
    char storage[NOTE_BYTES];
    Buffer reason = buffer_over(storage, sizeof storage);

    describe_sum(service, &reason);
    service_conclude(service, verdict, stage, "%s", reason.data);
}

static void conclude_unreplayed(Service *service) {
    if (!service->stock) service->missing[service->missing_count++] = "--model";
    if (service->card.total_bytes == 0) service->missing[service->missing_count++] = "--on";

    service_conclude(service, VERDICT_UNKNOWN, LAUNCH_STAGE_NONE, "the sums need %s",
                     service->missing_count == 2 ? "the model and the GPU"
                     : service->stock            ? "the GPU"
                                                 : "the model");
}

static void conclude_starts(Service *service) {
    const Replay *replay = &service->replay;

    if (!service_has_rules(service)) {
        service->hurdle = HURDLE_WEIGHTS_IN_CARD;
        service->missing[service->missing_count++] = "FILE";
        service_conclude(service, VERDICT_UNKNOWN, LAUNCH_STAGE_NONE,
                         "the weights fit, and the rest can be told only from its log");
        return;
    }

    service_conclude(service, VERDICT_STARTS, LAUNCH_STAGE_NONE,
                     "every stage has room, and the KV pool gets %s (about %s tokens)",
                     range_text(replay->pool_bytes).text,
                     count_text((size_t)(round(replay->pool_tokens.expected / 100) * 100)).text);
}

/* No verdict is definite that a flag left out of the sums could overturn. */
static void allow_for_unmodelled(Service *service) {
    const Setup *setup = &service->setup;
    if (!setup->unmodelled) return;

    service_note(service, NOTE_CAVEAT, "The sums leave out --%s, which %s.", setup->unmodelled,
                 setup->unmodelled_may_save ? "can change them either way" : "takes more memory");

    if (service->verdict == VERDICT_STARTS)
        service_conclude(service, VERDICT_AT_RISK, LAUNCH_STAGE_NONE,
                         "it would start without --%s, which snug cannot size", setup->unmodelled);
    if (service->verdict == VERDICT_FAILS && setup->unmodelled_may_save)
        service->verdict = VERDICT_AT_RISK;
}

/* Memory is not all that an engine refuses for. */
static void check_against_the_model(Service *service) {
    const Shape *shape = service->replay.rank.shape;

    if (!service_splits_evenly(service, &service->setup)) {
        service->hurdle = HURDLE_COUNT;
        service_conclude(
            service, VERDICT_FAILS, LAUNCH_STAGE_WEIGHTS,
            "%u ranks cannot share %u heads and %u KV heads evenly, whatever the memory",
            setup_split(&service->setup, KNOB_TENSOR_PARALLEL), shape->head_count,
            shape->kv_head_count);
    } else if (service->verdict == VERDICT_STARTS && service->replay.context > shape->context_max) {
        service_conclude(service, VERDICT_AT_RISK, LAUNCH_STAGE_NONE,
                         "memory has room, but %s refuses a context over the model's own %s tokens "
                         "unless it is told to allow one",
                         service_engine(service), count_text(shape->context_max).text);
    }
}

void judge_by_replay(Service *service) {
    if (!service_can_replay(service)) {
        conclude_unreplayed(service);
        return;
    }

    Rank rank = service_rank(service, &service->setup);
    service->replay = replay_run(&rank, &service->setup, &service->card);
    service->hurdle = replay_decider(&service->replay);
    service->is_replayed = true;

    Verdict verdict = replay_verdict(&service->replay);
    if (verdict == VERDICT_STARTS)
        conclude_starts(service);
    else
        judge_give_reason(service, verdict, hurdle_stage(service->hurdle));
    allow_for_unmodelled(service);
    check_against_the_model(service);
}

static bool changes_something(const Service *service) {
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (service->fix.setup.knobs[knob] != service->setup.knobs[knob]) return true;
    return false;
}

void judge_find_fix(Service *service) {
    if (!service->is_replayed || !service_has_rules(service) ||
        service->verdict < VERDICT_AT_RISK || service->setup.unmodelled_may_save)
        return;

    /* Where a log shows a failure that the sums do not, only a smaller pool is known to help. */
    bool is_after_pool = service->stage >= LAUNCH_STAGE_GRAPHS;
    if (!service_is_explained(service) && !is_after_pool) return;

    int percent_max = PERCENT_MAX;
    if (is_after_pool && service->launch->evidence.failed)
        percent_max = (int)lround(service->replay.fraction.low * 100) - PERCENT_BACK_OFF;

    service->fix = fix_find(service, &service->card, percent_max);
    if (!service->fix.exists && service->card.free_is_logged) {
        Card emptied = service->card;
        emptied.free_bytes = 0;
        service->fix = fix_find(service, &emptied, percent_max);
        service->fix.needs_free_card = service->fix.exists;
    }
    service->fix.exists = service->fix.exists && changes_something(service);
}
