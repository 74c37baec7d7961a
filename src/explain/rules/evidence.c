/* What a log shows, held against the replay. */
#include "explain/rules/judge.h"

/* Padding and repacking never come near this many times the weights. */
#define OVERLOAD_FACTOR 1.5

static const char *const moments[] = {
    [LAUNCH_STAGE_NONE] = "at a stage that the log does not name",
    [LAUNCH_STAGE_STARTUP_FREE] = "at the check of free memory, before loading anything",
    [LAUNCH_STAGE_WEIGHTS] = "while creating the weights",
    [LAUNCH_STAGE_LOAD_PEAK] = "while repacking the weights, after they had loaded",
    [LAUNCH_STAGE_KV] = "while making the KV pool",
    [LAUNCH_STAGE_GRAPHS] =
        "while capturing graphs or warming up, with the weights and cache in place",
    [LAUNCH_STAGE_RUNTIME] = "in a forward pass, with the weights and cache in place",
};

static void note_what_is_shown(Service *service) {
    const LaunchEvidence *evidence = &service->launch->evidence;
    char storage[NOTE_BYTES];
    Buffer text = buffer_over(storage, sizeof storage);

    buffer_format(&text, "It stopped %s.", moments[evidence->stage]);
    if (evidence->start_free_bytes > 0)
        buffer_format(&text, " %s was free at the start.",
                      bytes_text((double)evidence->start_free_bytes).text);
    if (evidence->asked_bytes > 0)
        buffer_format(&text, " An allocation of %s failed.",
                      bytes_text((double)evidence->asked_bytes).text);
    if (evidence->free_bytes > 0)
        buffer_format(&text, " Only %s was free.", bytes_text((double)evidence->free_bytes).text);
    if (evidence->allocated_bytes > 0)
        buffer_format(&text, " PyTorch held %s.",
                      bytes_text((double)evidence->allocated_bytes).text);
    if (evidence->has_pool_bytes && evidence->pool_bytes > 0)
        buffer_format(&text, " The KV pool got %s.", bytes_text(evidence->pool_bytes).text);
    if (evidence->message && strstr(evidence->message, "NVML_SUCCESS"))
        buffer_add_string(&text, " The NVML assertion is PyTorch failing to report that it ran out "
                                 "of memory.");

    service_note(service, NOTE_SHOWN, "%s", text.data);
}

/* The sum that bears on a logged stage, or the nearest one that this engine has. */
static Hurdle hurdle_at(const Replay *replay, LaunchStage stage) {
    switch (stage) {
    case LAUNCH_STAGE_STARTUP_FREE:
        return replay->sums[HURDLE_BUDGET_IS_FREE].supply_name ? HURDLE_BUDGET_IS_FREE
                                                               : HURDLE_WEIGHTS_IN_CARD;
    case LAUNCH_STAGE_LOAD_PEAK:
        return replay->sums[HURDLE_LOAD_PEAK].supply_name ? HURDLE_LOAD_PEAK
                                                          : HURDLE_WEIGHTS_IN_CARD;
    case LAUNCH_STAGE_KV: return HURDLE_POOL;
    case LAUNCH_STAGE_GRAPHS:
    case LAUNCH_STAGE_RUNTIME:
        return replay->sums[HURDLE_RUNTIME].supply_name ? HURDLE_RUNTIME : HURDLE_GRAPHS;
    default: return HURDLE_WEIGHTS_IN_CARD;
    }
}

static bool blame_the_loader(Service *service) {
    const LaunchEvidence *evidence = &service->launch->evidence;
    const Replay *replay = &service->replay;
    double times = (double)evidence->allocated_bytes / replay->rank.weights;

    if (evidence->first_layer >= evidence->end_layer || evidence->stage > LAUNCH_STAGE_LOAD_PEAK ||
        times < OVERLOAD_FACTOR || replay->sums[HURDLE_WEIGHTS_IN_CARD].margin.low < 0)
        return false;

    service->hurdle = HURDLE_WEIGHTS_IN_CARD;
    service_conclude(service, VERDICT_FAILS, LAUNCH_STAGE_WEIGHTS,
                     "layers [%u, %u) are %s and fit, but it had allocated %s, which is %.1f times "
                     "that, so the loader is at fault",
                     evidence->first_layer, evidence->end_layer,
                     bytes_text(replay->rank.weights).text,
                     bytes_text((double)evidence->allocated_bytes).text, times);
    service_note(service, NOTE_LIKELY,
                 "The loader ignored its range, and was creating every layer of the model.");
    service_note(service, NOTE_ADVICE,
                 "No flag helps. Try another release of %s, or report this to its makers.",
                 service_engine(service));
    return true;
}

static void blame_other_processes(Service *service) {
    const Sum *sum = &service->replay.sums[service->hurdle];

    service_conclude(service, VERDICT_FAILS, service->stage,
                     "the weights are %s a card and fit in the %s that should be free, so other "
                     "processes probably held memory",
                     bytes_text(service->replay.rank.weights).text, range_text(sum->supply).text);
    service_note(service, NOTE_LIKELY,
                 "Something else was on the card, such as another server or the workers of an "
                 "earlier launch.");
    service_note(service, NOTE_ADVICE,
                 "Look for other processes with nvidia-smi or snug check, and stop them or start "
                 "this one first.");
}

static void blame_late_scratch(Service *service) {
    service_conclude(service, VERDICT_FAILS, service->stage,
                     "the weights and the KV cache filled the card, and scratch memory that is "
                     "allocated late found no room");
    service_note(service, NOTE_LIKELY,
                 "The cache was sized without counting that scratch. With so little to spare, one "
                 "try may start and the next fail.");
}

/* The log's stage has room in the replay, or the engine has no sum for it. */
static void explain_surprise(Service *service) {
    if (service->stage >= LAUNCH_STAGE_GRAPHS)
        blame_late_scratch(service);
    else if (service->is_replayed && service->stage != LAUNCH_STAGE_NONE &&
             service->stage <= LAUNCH_STAGE_LOAD_PEAK)
        blame_other_processes(service);
    else if (service->is_replayed)
        service_conclude(service, VERDICT_FAILS, service->stage,
                         "it ran out of memory though the sums leave room; check that --on and "
                         "--model are right, and that no other process took memory meanwhile");
    else
        service_conclude(service, VERDICT_FAILS, service->stage,
                         "the log shows that it ran out of memory");
}

/* A budget under the weights is the first thing to mend, wherever that came to light. */
static bool blame_the_budget(Service *service) {
    const Replay *replay = &service->replay;
    if (service->stage != LAUNCH_STAGE_LOAD_PEAK && service->stage != LAUNCH_STAGE_KV) return false;
    if (sum_verdict(&replay->sums[HURDLE_WEIGHTS_IN_BUDGET]) != VERDICT_FAILS) return false;

    service->hurdle = HURDLE_WEIGHTS_IN_BUDGET;
    judge_give_reason(service, VERDICT_FAILS, service->stage);

    if (service->stage == LAUNCH_STAGE_LOAD_PEAK &&
        sum_verdict(&replay->sums[HURDLE_LOAD_PEAK]) == VERDICT_STARTS)
        service_note(service, NOTE_LIKELY,
                     "Nothing compares the budget with the weights before loading, so it went on "
                     "to a spike of about %s (at most %s) while repacking. That fits on an empty "
                     "card, so other processes held part of this one: start this server first.",
                     bytes_text(replay->rank.repacking.expected).text,
                     bytes_text(replay->rank.repacking.high).text);
    return true;
}

/* A fix must hold for the pool that the engine found, where that is under the sums' range. */
static void believe_the_logged_pool(Service *service) {
    const LaunchEvidence *evidence = &service->launch->evidence;
    const Rank *rank = &service->replay.rank;
    const Sum *sum = &service->replay.sums[HURDLE_POOL];
    double least = sum->margin.low + sum->needs[ITEM_ONE_REQUEST].high;

    if (!evidence->has_pool_bytes && evidence->pool_tokens == 0) {
        service->is_contradicted = evidence->pool_is_empty && least > 0;
        return;
    }

    double token_bytes = rank->token_bytes + rank->window_token_bytes;
    double logged = evidence->has_pool_bytes ? evidence->pool_bytes
                                             : (double)evidence->pool_tokens * token_bytes;
    if (logged >= least) return;

    service->setup.unexplained_bytes = least - logged;
    service->replay = replay_run(rank, &service->setup, &service->card);
    service_note(service, NOTE_LIKELY,
                 "Something that the sums lack took %s or more from the pool, such as another "
                 "process. Check that --on and --model are right.",
                 bytes_text(least - logged).text);
}

static void explain_failure(Service *service) {
    LaunchStage logged = service->launch->evidence.stage;
    if (logged != LAUNCH_STAGE_NONE) service->stage = logged;

    if (service->is_replayed) {
        if (blame_the_loader(service) || blame_the_budget(service)) return;
        if (logged == LAUNCH_STAGE_KV && service->setup.pool_bytes == 0)
            believe_the_logged_pool(service);

        service->hurdle = logged == LAUNCH_STAGE_NONE ? replay_decider(&service->replay)
                                                      : hurdle_at(&service->replay, logged);
    }

    if (service_is_explained(service))
        judge_give_reason(service, VERDICT_FAILS, service->stage);
    else
        explain_surprise(service);
}

static void explain_no_failure(Service *service) {
    if (service->launch->evidence.started) {
        service->missing_count = 0;
        service_conclude(service, VERDICT_STARTS, LAUNCH_STAGE_NONE,
                         "the log shows no memory failure, and the server came up");
        return;
    }

    if (service->verdict >= VERDICT_AT_RISK) {
        service->verdict = VERDICT_AT_RISK;
        service_note(service, NOTE_SHOWN,
                     "There is no memory failure in it, so this verdict is from the sums alone.");
        return;
    }

    service_conclude(service, service->verdict, LAUNCH_STAGE_NONE,
                     "the log shows no memory failure%s",
                     service->verdict == VERDICT_STARTS
                         ? " and the sums leave room, so if it stopped, that was for another reason"
                         : ", and does not say that the server came up");
}

void judge_by_log(Service *service) {
    const LaunchEvidence *evidence = &service->launch->evidence;
    if (!evidence->is_log) return;

    /* The log is the file that an engine without rules asks for. */
    if (service->is_replayed) service->missing_count = 0;

    if (!evidence->failed) {
        explain_no_failure(service);
        return;
    }

    note_what_is_shown(service);
    explain_failure(service);
}
