#include "explain/explain.h"

#include "explain/equivalent.h"
#include "explain/rules/judge.h"

static const Stock *find_stock(Explanation *explanation, const char *model, Error *err) {
    for (size_t i = 0; i < explanation->stock_count; i++)
        if (strcmp(explanation->stocks[i]->subject.name, model) == 0) return explanation->stocks[i];

    Stock *stock = stock_open(model, err);
    if (stock) explanation->stocks[explanation->stock_count++] = stock;
    return stock;
}

/* Among several services, --model stands in only for those whose own is out of reach. */
static bool find_model(Explanation *explanation, Service *service, const char *given, Error *err) {
    bool is_one_of_several = explanation->count > 1 && !explanation->are_attempts;
    Error unreachable = {0};

    if (service->model && (!given || is_one_of_several))
        service->stock = find_stock(explanation, service->model, &unreachable);
    if (service->stock) return true;

    if (!given) {
        if (service->model)
            service_note(service, NOTE_CAVEAT, "The model is out of reach: %s.",
                         unreachable.message);
        return true;
    }

    service->model = given;
    service->stock = find_stock(explanation, given, err);
    return service->stock || fail_in(err, "--model");
}

/* A log's attempts ran on one card with one release, which only some of them may state. */
static void borrow_from_attempts(const Launches *launches, Service *service,
                                 LaunchEvidence *evidence) {
    for (const Launch *other = launches->items; other < launches->items + launches->count;
         other++) {
        if (other->engine != service->launch->engine) continue;

        if (!service->version) service->version = other->version;
        if (!service->model) service->model = other->model;
        if (evidence->card_bytes == 0) evidence->card_bytes = other->evidence.card_bytes;
    }
}

static bool prepare(Explanation *explanation, const Launches *launches, size_t index,
                    ExplainFlags flags, Error *err) {
    const Launch *launch = &launches->items[index];
    Service *service = &explanation->services[index];
    LaunchEvidence evidence = launch->evidence;

    service->launch = launch;
    service->model = launch->model;
    service->version = flags.version ? flags.version : launch->version;
    if (launches->are_attempts) borrow_from_attempts(launches, service, &evidence);

    if (!card_find(flags.on, &evidence, &service->card) && flags.on->spec_count > 0)
        return fail_as(err, ERROR_USAGE, "--on names no GPU; give one, as in --on H100");
    if (service_has_rules(service) && strncmp(service->card.name, "mac-", strlen("mac-")) == 0)
        return fail_as(err, ERROR_USAGE,
                       "--on names only Macs, and the rules for %s are those of NVIDIA's GPUs; "
                       "give one, or try snug plan",
                       service_engine(service));
    if (!setup_read(launch, version_parse(service->version), &service->setup, err))
        return fail_in(err, "%s", launch->name);

    /* Tutel starts a rank on every GPU that it sees. */
    if (launch->engine == LAUNCH_TUTEL && service->setup.knobs[KNOB_TENSOR_PARALLEL] == 0)
        service->setup.knobs[KNOB_TENSOR_PARALLEL] = service->card.per_machine;
    return find_model(explanation, service, flags.model, err);
}

/* One that fails gives its memory back. vLLM takes its fraction whatever the model is. */
static Range held_by(const Service *service) {
    if (service->verdict == VERDICT_FAILS) return range_of(0);
    if (service->is_replayed) return service->replay.held_bytes;
    if (service->launch->engine != LAUNCH_VLLM) return range_of(0);

    Range budget = range_of(service->setup.knobs[KNOB_FRACTION] * service->card.total_bytes);
    return range_add(budget, card_context(setup_ranks(&service->setup)));
}

static void note_who_is_absent(const Group *order, Service *service) {
    for (size_t i = 0; i + 1 < order->count; i++) {
        const Service *earlier = order->members[i];
        bool is_absent = earlier->verdict == VERDICT_FAILS || !earlier->is_replayed;

        if (is_absent && service->verdict == VERDICT_STARTS && service->is_replayed &&
            !service->launch->evidence.started && services_share_a_gpu(service, earlier))
            service_note(
                service, NOTE_CAVEAT, "It shares its GPU with %s, which %s.", earlier->launch->name,
                earlier->verdict == VERDICT_FAILS ? "fails and so is taken to hold none of it"
                                                  : "could not be sized");
    }
}

static void judge_in_order(Explanation *explanation) {
    Group *order = &explanation->order;
    Range held[LAUNCHES_MAX] = {0};

    for (size_t i = 0; i < explanation->count; i++) {
        Service *service = &explanation->services[i];
        if (explanation->are_attempts) order->count = 0;
        order->members[order->count++] = service;

        /* A log's own figure has the others taken off already. */
        if (service->launch->evidence.start_free_bytes == 0)
            service->card.held_bytes = group_held_before(order, order->count - 1, held);

        judge_by_replay(service);
        judge_by_log(service);
        note_who_is_absent(order, service);
        held[i] = held_by(service);
    }
}

static bool shares_gpus(const Group *group) {
    for (size_t i = 0; i < group->count; i++)
        for (size_t j = 0; j < i; j++)
            if (services_share_a_gpu(group->members[i], group->members[j])) return true;
    return false;
}

static Sharing fix_together(Group *order) {
    Verdict worst = VERDICT_STARTS;

    for (size_t i = 0; i < order->count; i++) {
        const Service *service = order->members[i];
        if (!service->is_replayed || !service_has_rules(service) ||
            !service_splits_evenly(service, &service->setup) || service->setup.unmodelled_may_save)
            return SHARING_UNSIZED;
        if (service->verdict > worst) worst = service->verdict;
    }

    if (worst == VERDICT_STARTS) return SHARING_WORKS;
    return group_fix(order) ? SHARING_FIXED : SHARING_TOO_FULL;
}

bool explanation_make(Explanation *explanation, const Launches *launches, ExplainFlags flags,
                      Error *err) {
    if (flags.version && version_parse(flags.version) == 0)
        return fail_as(err, ERROR_USAGE,
                       "--engine-version: '%.60s' is not a version; write it like 0.18.1",
                       flags.version);

    explanation->count = launches->count;
    explanation->are_attempts = launches->are_attempts;
    for (size_t i = 0; i < launches->count; i++)
        if (!prepare(explanation, launches, i, flags, err)) return false;

    judge_in_order(explanation);
    bool are_apart = !shares_gpus(&explanation->order);
    explanation->sharing = are_apart ? SHARING_NONE : fix_together(&explanation->order);

    for (size_t i = 0; i < explanation->count; i++) {
        if (are_apart) judge_find_fix(&explanation->services[i]);
        judge_advise(&explanation->services[i], are_apart);
    }

    equivalent_find(&explanation->equivalent, &explanation->order, flags.on);
    return true;
}

void explanation_close(Explanation *explanation) {
    for (size_t i = 0; i < explanation->stock_count; i++) stock_close(explanation->stocks[i]);
}

bool explanation_fails(const Explanation *explanation) {
    for (size_t i = 0; i < explanation->count; i++)
        if (explanation->services[i].verdict == VERDICT_FAILS) return true;
    return false;
}
