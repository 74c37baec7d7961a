#include "plan/instance.h"

#include "base/os.h"
#include "plan/memory_lock.h"

static bool check_loadable(const PlannedModel *model, const LoadOptions *options, Error *err) {
    if (!subject_has_headers(model->subject))
        return fail(err,
                    "%s has a config.json and no weights, so it can only be planned; add its "
                    "model.safetensors",
                    model->subject->name);

    if (options->chat_template && !file_exists(options->chat_template))
        return fail(err, "--chat-template: there is no file %s; check the path",
                    options->chat_template);
    return true;
}

/* A download can take an hour, and touching memory that has gone meanwhile is fatal. */
static bool reserve_if_free(Instance *instance, const Plan *plan, Error *err) {
    const Demand *demand = &plan->devices[plan->devices[0].device.host].demand;
    os_heap_trim();
    Supply supply = supply_query("");

    if (demand->total > supply_bytes(&supply))
        return fail_as(err, ERROR_DOES_NOT_FIT,
                       "the plan needs %s, and %s has fallen to %s since it was made",
                       size_text(demand->total).text, limit_phrase(supply.tightest),
                       size_text(supply_bytes(&supply)).text);

    return arena_reserve(&instance->memory, placed_host_bytes(&instance->stages, plan), err);
}

static bool reserve_host(Instance *instance, const Plan *plan, Error *err) {
    MemoryLock lock = memory_lock_take();
    bool is_reserved = reserve_if_free(instance, plan, err);

    memory_lock_release(lock);
    return is_reserved;
}

static bool carve(Instance *instance, const Plan *plan, Error *err) {
    if (!placed_carve(&instance->stages, &instance->memory, err)) return false;
    CHECK(instance->memory.used == instance->memory.size);

    for (; instance->model_count < plan->model_count; instance->model_count++) {
        const Layout *layout = &instance->layouts[instance->model_count];

        if (layout->request_memory.body_bytes_max > instance->request_memory.body_bytes_max)
            instance->request_memory = layout->request_memory;
        if (instance->model_count > 0) engine_join(layout->engine, instance->layouts[0].engine);
    }
    return true;
}

/* The small files go first, so that a fault in one does not wait for the weights. */
static bool load(Instance *instance, const Plan *plan, const InstanceOptions *options, Error *err) {
    for (uint32_t i = 0; i < plan->model_count; i++)
        if (!load_small_files(&instance->layouts[i], &instance->models[i], &plan->models[i].whole,
                              &options->models[i], err))
            return false;

    return placed_reserve(&instance->stages, err) &&
           placed_load(&instance->stages, instance->request_memory.workspace, options->progress,
                       err);
}

bool instance_open(Instance *instance, const Plan *plan, const InstanceOptions *options,
                   Error *err) {
    CHECK(plan->fits && plan->flags.on.spec_count == 0);
    *instance = (Instance){0};

    for (uint32_t i = 0; i < plan->model_count; i++)
        if (!check_loadable(&plan->models[i], &options->models[i], err)) return false;

    for (uint32_t i = 0; i < plan->model_count; i++)
        if (!checkpoint_fetch(plan->models[i].whole.checkpoint, options->progress, err))
            return false;

    if (placed_measure(&instance->stages, plan, instance->layouts, err) &&
        reserve_host(instance, plan, err) && carve(instance, plan, err) &&
        load(instance, plan, options, err))
        return true;

    instance_close(instance);
    return false;
}

void instance_close(Instance *instance) {
    if (instance->model_count > 0) engine_stop(instance->layouts[0].engine);

    placed_close(&instance->stages);
    for (uint32_t i = 0; i < instance->model_count; i++)
        tokenizer_close(instance->layouts[i].tokenizer);
    arena_release(&instance->memory);
}
