#include "plan/plan.h"

#include <math.h>

#include "plan/conversions.h"
#include "plan/search/remedy.h"
#include "plan/search/solve.h"

static bool check_sizes(EngineSizes given, const Subject *subject, Error *err) {
    uint32_t own = subject->shape.context_max;
    if (given.max_model_len > own)
        return fail_as(err, ERROR_USAGE,
                       "--max-model-len is %u, and the context of %s is %u tokens; pass %u or less",
                       given.max_model_len, subject->name, own, own);

    if (given.kv_tokens && given.kv_tokens < given.max_model_len)
        return fail_as(err, ERROR_USAGE,
                       "a pool of --max-total-tokens %u cannot hold one sequence of "
                       "--max-model-len %u; raise the first or lower the second",
                       given.kv_tokens, given.max_model_len);
    return true;
}

static bool check_speculation(EngineSizes given, const Subject *subject, Error *err) {
    for (uint32_t i = 0; given.speculates && i < subject->shape.layer_count; i++)
        if (subject->shape.layers[i].mixer == &delta_net_block)
            return fail_as(
                err, ERROR_USAGE,
                "--speculative cannot be used with %s: its linear-attention layers keep a "
                "fixed state, which a wrong guess would spoil; leave it out for this model",
                subject->name);
    return true;
}

/* A config alone says what its family would store. */
static bool describe_model(PlannedModel *planned, const Problem *problem, uint32_t model,
                           Error *err) {
    const Subject *subject = &problem->subjects[model];
    *planned = (PlannedModel){.subject = subject,
                              .checkpoint_bytes = checkpoint_bytes(subject->checkpoint)};

    EngineSizes given = problem_flags(problem, model).sizes;
    if (!check_sizes(given, subject, err) || !check_speculation(given, subject, err)) return false;
    if (subject_has_headers(subject)) return true;

    StageSpec whole = problem_whole(problem, model);
    whole.share_count = 1;

    Footprint footprint;
    if (!subject_measure(subject, &whole, &footprint, err)) return false;

    planned->checkpoint_bytes = footprint.stored_bytes;
    return true;
}

/* So that the plan does not depend on the order in which the models were named. */
static void order_largest_first(const Plan *plan, uint32_t *order) {
    for (uint32_t model = 0; model < plan->model_count; model++) {
        size_t bytes = plan->models[model].checkpoint_bytes;

        uint32_t at = model;
        for (; at > 0 && plan->models[order[at - 1]].checkpoint_bytes < bytes; at--)
            order[at] = order[at - 1];
        order[at] = model;
    }
}

static double reading_seconds(const Device *device, const Footprint *stage) {
    uint32_t bandwidth = device->product->gigabytes_per_second;
    if (bandwidth == 0) return INFINITY;
    return (double)(stage->used[REGION_WEIGHTS] - stage->idle_bytes) / (bandwidth * 1e9);
}

/* One stream reads each stage's weights in turn, its ranks' shares all at once. */
static bool settle_group(Plan *plan, const Problem *problem, uint32_t model, uint32_t group,
                         LayerRange layers, Load *loads, double *seconds, Error *err) {
    double slowest = 0;

    for (uint32_t rank = 0; rank < problem->groups.size; rank++) {
        uint32_t index = group_device(&problem->groups, group, rank);
        PlannedDevice *planned = &plan->devices[index];
        planned->rank = rank;
        planned->layers[model] = layers;

        StageSpec spec = plan_stage(plan, model, index);
        Footprint stage;
        if (!subject_measure(plan->models[model].subject, &spec, &stage, err)) return false;

        place_share(problem, loads, group, rank, &stage);
        slowest = fmax(slowest, reading_seconds(&planned->device, &stage));
    }

    *seconds += slowest;
    return true;
}

/* The search added up layers. What the plan reports comes from each rank's whole layout. */
static bool settle_model(Plan *plan, const Problem *problem, uint32_t model,
                         const LayerRange *ranges, Load *loads, Error *err) {
    const Groups *groups = &problem->groups;
    PlannedModel *planned = &plan->models[model];
    planned->whole = problem_whole(problem, model);
    double seconds = 0;

    for (uint32_t group = 0; group < groups->count; group++) {
        if (range_is_empty(ranges[group])) continue;
        if (!settle_group(plan, problem, model, group, ranges[group], loads, &seconds, err))
            return false;
        planned->stage_count++;
    }

    /* Nothing is known of a foreign model's experts. */
    bool decodes = !planned->subject->is_foreign && !planned->subject->shape.embeds;
    planned->decode_ceiling = decodes ? 1 / seconds : 0;
    return true;
}

static bool settle(Plan *plan, const Problem *problem, Error *err) {
    Placement placement;
    place_evenly(problem, &placement);

    plan->device_count = problem->hardware.device_count;
    for (uint32_t i = 0; i < plan->device_count; i++)
        plan->devices[i] = (PlannedDevice){.device = problem->hardware.devices[i]};

    Load loads[DEVICES_MAX] = {0};
    for (uint32_t model = 0; model < plan->model_count; model++)
        if (!settle_model(plan, problem, model, placement.ranges[model], loads, err)) return false;

    plan->fits = true;
    for (uint32_t i = 0; i < plan->device_count; i++) {
        PlannedDevice *planned = &plan->devices[i];
        planned->demand = load_demand(&loads[i], problem->process_bytes);
        plan->fits &= planned->demand.total <= planned->device.limit_bytes;
    }
    return true;
}

static void add_reach(Plan *plan, Reach reach) {
    for (PlannedModel *model = plan->models; model < plan->models + plan->model_count; model++) {
        model->largest_context = min_u32(reach.context, model->subject->shape.context_max);
        model->largest_sequences = reach.sequences;

        /* A context that was asked for may use the margin that advice leaves. */
        if (!plan->fits || model->largest_context >= model->whole.sizes.max_model_len) continue;
        model->largest_context = model->whole.sizes.max_model_len;
        model->largest_sequences = 1;
    }
}

static bool search(Plan *plan, const Problem *problem, Error *err) {
    Problem solved = *problem;
    if (place_fits(problem, MARGIN_NONE)) solve(&solved);
    if (!settle(plan, &solved, err)) return false;

    add_reach(plan, solve_reach(problem));
    for (uint32_t model = 0; model < plan->model_count; model++) conversions_list(plan, model);
    if (plan->fits) return true;

    remedies_find(plan, problem);
    reason_write(plan);
    return true;
}

bool plan_make(Plan *plan, const Subject *subjects, uint32_t subject_count, const PlanFlags *flags,
               Supply supply, Error *err) {
    CHECK(subject_count >= 1 && subject_count <= MODELS_MAX);
    *plan = (Plan){.flags = *flags, .model_count = subject_count};

    uint32_t order[MODELS_MAX];
    Weighings weighings = {0};
    Problem problem = {
        .subjects = subjects,
        .model_count = subject_count,
        .order = order,
        .weighings = &weighings,
        .supply = supply,
        .kernels = kernels_choose(err),
        .flags = *flags,
        .choice = smallest_choice,
    };
    if (!problem.kernels || !problem_arrange(&problem, err)) return false;

    for (uint32_t model = 0; model < subject_count; model++) {
        if (!describe_model(&plan->models[model], &problem, model, err)) return false;
        plan->estimated |= subjects[model].is_foreign || !subject_has_headers(&subjects[model]);
    }
    order_largest_first(plan, order);

    bool is_sound = search(plan, &problem, err);
    weighings_free(&weighings);
    return is_sound;
}

StageSpec plan_stage(const Plan *plan, uint32_t model, uint32_t device) {
    const PlannedDevice *on = &plan->devices[device];
    StageSpec spec = stage_on(plan->models[model].whole, &on->device, on->layers[model]);
    spec.share_index = on->rank;
    spec.omits_front |= on->rank > 0;
    return spec;
}

void plan_write_remedy(const Plan *plan, const Remedy *remedy, WordSink sink) {
    bool are_named = plan->flags.config && plan->flags.config->names_models;

    for (uint32_t i = 0; i < plan->model_count && !are_named; i++)
        sink.take(sink.context, plan->models[i].subject->name);
    flags_write(&remedy->flags, sink);
}
