#include "explain/equivalent.h"

#include <stdio.h>
#include <stdlib.h>

#include "plan/plan.h"

static bool has_model(const Equivalent *equivalent, const char *model) {
    for (uint32_t i = 0; i < equivalent->model_count; i++)
        if (strcmp(equivalent->models[i], model) == 0) return true;
    return false;
}

static bool list_models(Equivalent *equivalent, const Group *services, Subject *subjects) {
    ModelFlags *flags = &equivalent->flags.each;
    flags->cache_is_fp8 = true;

    for (size_t i = 0; i < services->count; i++) {
        const Service *service = services->members[i];
        if (!service_can_replay(service) || service->stock->subject.is_foreign) return false;
        if (has_model(equivalent, service->model)) continue;
        if (equivalent->model_count == MODELS_MAX) return false;

        subjects[equivalent->model_count] = service->stock->subject;
        equivalent->models[equivalent->model_count++] = service->model;

        uint32_t context = (uint32_t)service->setup.knobs[KNOB_CONTEXT];
        flags->sizes.max_model_len = max_u32(flags->sizes.max_model_len, context);
        if (!service->setup.cache_is_fp8) flags->cache_is_fp8 = false;
    }
    return true;
}

/* For a card that only a log has told of. Parallax's and Tutel's say nothing of the other cards. */
static bool describe_card(Machines *on, const Service *service, Error *err) {
    if (!service_has_rules(service)) return false;

    char text[64];
    snprintf(text, sizeof text, "%uxgpu:%.2fGiB", setup_ranks(&service->setup),
             service->card.total_bytes / GIB);
    return machines_add(on, text, err);
}

/* A launch on more GPUs than --on names was judged on as many as it takes. */
static void add_missing_cards(Machines *on, const Group *services) {
    uint32_t missing = 0;

    for (size_t i = 0; i < services->count; i++) {
        const Service *service = services->members[i];
        uint32_t cards = service->card.per_machine * service->card.machine_count;
        missing = max_u32(missing, (uint32_t)sub_sat(setup_ranks(&service->setup), cards));
    }
    if (missing > 0) machines_grow(on, missing);
}

static bool try_plan(Equivalent *equivalent, const Subject *subjects, Plan *plan) {
    Error ignored;
    if (!plan_make(plan, subjects, equivalent->model_count, &equivalent->flags, supply_query(""),
                   &ignored))
        return false;

    equivalent->fits = plan->fits;
    equivalent->stage_count = plan->models[0].stage_count;
    equivalent->spans_machines = plan->devices[plan->device_count - 1].device.machine > 0;

    equivalent->context = UINT32_MAX;
    for (uint32_t i = 0; i < plan->model_count; i++)
        equivalent->context =
            min_u32(equivalent->context, plan->models[i].whole.sizes.max_model_len);
    return true;
}

static bool plan_models(Equivalent *equivalent, const Subject *subjects) {
    Plan *plan = malloc(sizeof *plan);
    CHECK(plan);

    bool is_planned = try_plan(equivalent, subjects, plan);
    if (!equivalent->fits && equivalent->flags.each.sizes.max_model_len > 0) {
        equivalent->flags.each.sizes.max_model_len = 0;
        is_planned = try_plan(equivalent, subjects, plan);
    }

    free(plan);
    return is_planned;
}

void equivalent_find(Equivalent *equivalent, const Group *services, const Machines *on) {
    Subject *subjects = malloc(MODELS_MAX * sizeof *subjects);
    CHECK(subjects);

    Error ignored;
    equivalent->flags.on = *on;
    if (on->spec_count > 0) add_missing_cards(&equivalent->flags.on, services);

    if (!list_models(equivalent, services, subjects) ||
        (on->spec_count == 0 &&
         !describe_card(&equivalent->flags.on, services->members[0], &ignored)) ||
        !plan_models(equivalent, subjects))
        equivalent->model_count = 0;
    free(subjects);
}

void equivalent_write(const Equivalent *equivalent, WordSink sink) {
    sink.take(sink.context, "snug");
    sink.take(sink.context, "plan");

    for (uint32_t i = 0; i < equivalent->model_count; i++)
        sink.take(sink.context, equivalent->models[i]);
    flags_write(&equivalent->flags, sink);
}
