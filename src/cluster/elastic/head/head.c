#include <stdio.h>

#include "base/hash.h"
#include "base/os.h"
#include "checkpoint/fingerprint.h"
#include "cluster/elastic/head/state.h"
#include "cluster/elastic/worker/tenancy.h"
#include "plan/search/problem.h"

#define RELAY_STACK_BYTES (2 * MIB)

/* The front is laid out before any machine joins, so what the flags leave open cannot be solved
 * for. These ask little of the cluster. */
static const Choice usual_choice = {.context = 8192, .pool_tokens = 8192, .slotted_seqs = 8};

/* NULL while the arena is measuring. */
static Head *head_layout(Arena *arena, const PlannedModel *model) {
    Head counted;
    Head *kept = arena_take(arena, 1, sizeof *kept);
    Head *head = kept ? kept : &counted;

    WireModel wire = {model->whole.shape, model->whole.sizes};
    head->flights = flights_layout(arena, wire, &head->waker);
    head->members = arena_take(arena, LENDERS_MAX, sizeof *head->members);
    head->charts = arena_take(arena, 2, sizeof *head->charts);

    head->depot = depot_layout(arena, model->subject);
    for (uint32_t i = 0; i < ANSWERS_MAX; i++)
        head->answers[i].storage = arena_take(arena, PARCEL_REPLY_BYTES_MAX, 1);

    head->allocator = allocator_layout(arena, wire.shape->layer_count);
    head->allocation = arena_take(arena, 1, sizeof *head->allocation);
    head->lenders = arena_take(arena, LENDERS_MAX, sizeof *head->lenders);
    return kept;
}

static size_t head_bytes(const PlannedModel *model) {
    Arena counted = {0};
    head_layout(&counted, model);
    return round_up(counted.used, PAGE_BYTES);
}

StageSpec head_front(const Plan *plan) {
    StageSpec front = plan->models[0].whole;
    front.layers = (LayerRange){0, 0};
    return front;
}

/* A step in flight, or an answer, is on its way to or from one worker. */
static size_t head_link_bytes(const Plan *plan) {
    size_t busy_count = engine_depth_max(plan->models[0].whole.sizes) + ANSWERS_MAX;
    return LENDERS_MAX * CONNECTION_IDLE_BYTES + STRANGERS_MAX * STRANGER_BYTES +
           busy_count * CONNECTION_BUSY_BYTES;
}

static void choose_sizes(Plan *plan) {
    PlannedModel *model = &plan->models[0];
    Problem problem = {
        .subjects = model->subject, .model_count = 1, .flags = plan->flags, .choice = usual_choice};

    EngineSizes *sizes = &model->whole.sizes;
    *sizes = problem_sizes(&problem, 0);
    sizes->depth_max = min_u32(model->whole.shape->layer_count, FLIGHTS_MAX);

    model->stage_count = 0;
    model->largest_context = sizes->max_model_len;
    model->largest_sequences =
        min_u32(sizes->kv_tokens / sizes->max_model_len, sizes->max_num_seqs);
    model->decode_ceiling = 0;
}

void head_plan(Plan *plan, const char *host_name, size_t kept_bytes) {
    const PlannedModel *model = &plan->models[0];
    choose_sizes(plan);

    StageSpec front = head_front(plan);
    Footprint footprint = layout_measure_work(&front);
    footprint.used[REGION_RECORDS] = add_sat(footprint.used[REGION_RECORDS], head_bytes(model));

    Load load = {0};
    load_add(&load, &load, &footprint, false, true);
    size_t held = checkpoint_table_bytes(front.checkpoint) + head_link_bytes(plan) + kept_bytes;

    PlannedDevice *own = &plan->devices[0];
    *own = (PlannedDevice){
        .device = plan->devices[own->device.host].device,
        .demand = load_demand(&load, process_allowance(0, held, plan->flags.serves_tls)),
        .link_bytes = head_link_bytes(plan),
    };
    own->device.product = cpu_product;
    own->device.gpu = NULL;
    own->device.host = 0;
    own->device.host_name = host_name;

    plan->is_elastic = true;
    plan->device_count = 1;
    plan->remedy_count = 0;
    plan->fits = own->demand.total <= own->device.limit_bytes;
    snprintf(plan->reason, sizeof plan->reason,
             "a head needs %s before any layer, and %s allows %s; give it more, or lower "
             "--max-model-len, --max-num-seqs or --max-num-batched-tokens",
             size_text(own->demand.total).text, own->device.limit_phrase,
             size_text(own->device.limit_bytes).text);
}

/* Any edit to the files gives another id, so workers keep their layers only for the same ones. */
static bool settle_terms(Head *head, Error *err) {
    const StageSpec *whole = &head->options.plan->models[0].whole;
    Fingerprint marks[2];
    if (!checkpoint_fingerprint(whole->checkpoint, &marks[0], err) ||
        !checkpoint_stamp(whole->checkpoint, &marks[1], err))
        return false;

    head->terms = (Terms){
        .model_id = hash_bytes(0, marks, sizeof marks),
        .table_bytes = checkpoint_table_bytes(whole->checkpoint),
        .sizes = whole->sizes,
        .cache_is_fp8 = whole->cache_is_fp8,
        .requantized = whole->requantized,
    };
    return true;
}

static bool open_allocator(Head *head, Error *err) {
    const PlannedModel *model = &head->options.plan->models[0];
    Lease all = {head->terms, model->whole.layers};

    StageSpec whole = lease_spec(&all, model->subject);
    whole.thread_count = model->whole.thread_count;
    whole.kernels = model->whole.kernels;
    return allocator_open(head->allocator, model->subject, &whole, terms_extra_bytes(&head->terms),
                          err);
}

Head *head_open(const HeadOptions *options, Error *err) {
    const PlannedModel *model = &options->plan->models[0];
    Arena memory;
    if (!arena_reserve(&memory, head_bytes(model), err)) return NULL;

    Head *head = head_layout(&memory, model);
    head->options = *options;
    head->memory = memory;
    if (!waker_open(&head->waker, err)) {
        arena_release(&memory);
        return NULL;
    }

    if (!gate_open(&head->gate, &options->address, options->key, err) || !settle_terms(head, err) ||
        !depot_open(head->depot, err) || !open_allocator(head, err)) {
        head_close(head);
        return NULL;
    }

    engine_set_pipeline(options->engine, flights_pipeline(head->flights), 0);
    placing_begin(head);
    return head;
}

Address head_address(const Head *head) {
    return head->gate.bound;
}

void *head_local_context(const Head *head) {
    return head->gate.context;
}

bool head_start(Head *head, Error *err) {
    head->is_started = os_thread_start(&head->thread, RELAY_STACK_BYTES, head_relay, head, err);
    return head->is_started;
}

void head_stop(Head *head) {
    if (!head->is_started) return;

    head->is_stopping = true;
    waker_wake(&head->waker);
    pthread_join(head->thread, NULL);
    head->is_started = false;

    engine_suspend(head->options.engine, NULL, 0);
    flights_close(head->flights);
}

void head_close(Head *head) {
    Arena memory = head->memory;

    allocator_close(head->allocator);
    gate_close(&head->gate);
    waker_close(&head->waker);
    arena_release(&memory);
}
