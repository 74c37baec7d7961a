#include <math.h>
#include <stdio.h>

#include "cluster/elastic/head/state.h"

#define SETTLING_TICKS 3

/* Free memory drifts, so the log has only the larger changes in what is missing. */
#define NEWS_SHARE 16

static const PlannedModel *model_of(const Head *head) {
    return &head->options.plan->models[0];
}

static void give_order(Member *member, LayerRange layers) {
    member->lender.held = layers;
    member->order++;
    member->is_owed_order = true;
    member->is_ready = false;
    member->loaded_percent = 0;
    member->stalled_ticks = 0;
}

static void settle_soon(Head *head) {
    if (head->phase == PHASE_UNPLACED && head->settling_ticks == 0)
        head->settling_ticks = SETTLING_TICKS;
}

void placing_begin(Head *head) {
    engine_suspend(head->options.engine, HEAD_WAITS, ENGINE_GRACE_SECONDS);
    settle_soon(head);
}

void placing_welcome(Head *head, Member *member, const Lease *held) {
    bool may_keep = head->phase == PHASE_UNPLACED && terms_match(&held->terms, &head->terms) &&
                    held->layers.end <= model_of(head)->whole.layers.end;

    give_order(member, may_keep ? held->layers : (LayerRange){0});
    head->told_missing_bytes = 0;
    placing_reconsider(head);
}

/* An unplaced cluster is shown once it is weighed again, so its machines and its lack agree. */
void placing_reconsider(Head *head) {
    head->must_show |= head->phase != PHASE_UNPLACED;
    settle_soon(head);
}

void placing_release(Head *head, Member *member) {
    member->lender.held = (LayerRange){0};
    head->told_missing_bytes = 0;
    placing_reconsider(head);
    if (member->stage == NO_STAGE) return;

    if (head->phase == PHASE_SERVING) engine_suspend(head->options.engine, NULL, 0);
    flights_close(head->flights);

    for (uint32_t i = 0; i < LENDERS_MAX; i++) head->members[i].stage = NO_STAGE;
    head->phase = PHASE_UNPLACED;
    head->must_place = true;
}

/* Numbers its lenders as members. */
static void allocate(Head *head) {
    uint32_t members[LENDERS_MAX];
    uint32_t count = 0;

    for (uint32_t i = 0; i < LENDERS_MAX; i++) {
        if (!head->members[i].is_present) continue;
        head->lenders[count] = head->members[i].lender;
        members[count++] = i;
    }

    Allocation *allocation = head->allocation;
    allocator_place(head->allocator, head->lenders, count, allocation);

    for (uint32_t i = 0; i < allocation->stage_count; i++)
        allocation->stages[i].lender = members[allocation->stages[i].lender];
}

static Error describe_lack(const Head *head) {
    if (head->obstacle.message[0]) return head->obstacle;

    size_t missing = head->allocation->missing_bytes;
    Error lack;

    if (missing == 0)
        error_set(&lack, ERROR_FAILED, HEAD_WAITS);
    else
        error_set(&lack, ERROR_FAILED,
                  "the cluster is missing %s of memory for the model; run snug join on one more "
                  "machine with that much free",
                  size_text(missing).text);
    return lack;
}

/* One grace period for the whole outage, or a worker that fails at each load would renew it. */
static void refuse_requests(const Head *head, const Error *reason) {
    double waited = (double)head->unplaced_ticks / TICKS_PER_SECOND;
    engine_suspend(head->options.engine, reason->message, fmax(ENGINE_GRACE_SECONDS - waited, 0));
}

/* Workers keep what they hold meanwhile, as the missing machine may be back at any time. */
static void report_lack(Head *head) {
    size_t missing = head->allocation->missing_bytes;
    size_t told = head->told_missing_bytes;
    Error lack = describe_lack(head);

    refuse_requests(head, &lack);
    if (max_size(missing, told) - min_size(missing, told) <= told / NEWS_SHARE) return;

    log_warning("%s", lack.message);
    head->told_missing_bytes = missing;
}

/* At first, clients see the load as they do on one machine. Later they only see a pause. */
static void report_load(const Head *head) {
    const Allocation *allocation = head->allocation;
    uint32_t layer_percents = 0;

    for (uint32_t i = 0; i < allocation->stage_count; i++) {
        const Member *member = &head->members[allocation->stages[i].lender];
        uint32_t layer_count = member->lender.held.end - member->lender.held.first;
        layer_percents += layer_count * (member->is_ready ? 100 : member->loaded_percent);
    }

    char reason[96];
    snprintf(reason, sizeof reason, "the cluster's machines are loading their layers: %u%%",
             layer_percents / model_of(head)->whole.layers.end);
    engine_suspend(head->options.engine, head->has_served ? NULL : reason, ENGINE_GRACE_SECONDS);
}

/* Those that keep their layers get an order too, which voids the steps that they have. */
static void give_orders(Head *head) {
    const Allocation *allocation = head->allocation;

    for (uint32_t i = 0; i < allocation->stage_count; i++) {
        const Allotment *allotment = &allocation->stages[i];
        Member *member = &head->members[allotment->lender];

        member->stage = i;
        member->demand = allotment->demand;
        give_order(member, allotment->layers);
    }

    for (Member *member = head->members; member < head->members + LENDERS_MAX; member++)
        if (member->is_present && member->stage == NO_STAGE && !range_is_empty(member->lender.held))
            give_order(member, (LayerRange){0});
}

/* Layers of two versions of a model would give wrong answers, and no error. */
static bool check_files(Head *head) {
    bool needs_files = head->allocation->moved_layers > 0 || head->allocation->missing_bytes > 0;
    bool was_told = head->obstacle.message[0];

    head->obstacle = (Error){0};
    if (!needs_files || depot_check(head->depot, &head->obstacle)) return true;

    if (!was_told) log_warning("%s", head->obstacle.message);
    refuse_requests(head, &head->obstacle);

    /* They may be on a share that comes back. */
    settle_soon(head);
    return false;
}

static void place(Head *head) {
    head->must_place = false;
    head->settling_ticks = 0;
    head->must_show = true;
    allocate(head);
    if (!check_files(head)) return;

    const Allocation *allocation = head->allocation;
    if (allocation->missing_bytes > 0) {
        report_lack(head);
        return;
    }

    log_info("the model fits on %u machine%s, with %u of its %u layers to load",
             allocation->stage_count, allocation->stage_count == 1 ? "" : "s",
             allocation->moved_layers, model_of(head)->whole.layers.end);
    give_orders(head);
    head->phase = PHASE_LOADING;
    report_load(head);
}

void placing_tick(Head *head) {
    if (head->settling_ticks > 0 && --head->settling_ticks == 0) head->must_place = true;
    if (head->phase == PHASE_LOADING) report_load(head);
    if (head->phase == PHASE_UNPLACED) head->unplaced_ticks++;
}

static bool stages_are_ready(const Head *head) {
    for (uint32_t i = 0; i < head->allocation->stage_count; i++)
        if (!head->members[head->allocation->stages[i].lender].is_ready) return false;
    return true;
}

static void show(Head *head, bool has_resumed) {
    Chart *chart = &head->charts[head->chart_count++ % 2];
    chart_draw(chart, head->options.plan, head->members);

    Plan *plan = &chart->plan;
    plan->fits = head->phase != PHASE_UNPLACED;
    plan->missing_bytes = head->allocation->missing_bytes;
    snprintf(plan->reason, sizeof plan->reason, "%.500s", describe_lack(head).message);

    head->must_show = false;
    head->options.show(head->options.context, plan, has_resumed);
}

void placing_advance(Head *head) {
    if (head->must_place) place(head);

    bool is_whole = head->phase == PHASE_LOADING && stages_are_ready(head);
    if (head->must_show || is_whole) show(head, is_whole);
    if (!is_whole) return;

    head->phase = PHASE_SERVING;
    head->has_served = true;
    head->unplaced_ticks = 0;
    flights_open(head->flights, head->allocation);
    engine_resume(head->options.engine,
                  min_u32(head->allocation->stage_count, head->terms.sizes.depth_max));
}
