#include "plan/instance.h"

#include "base/os.h"
#include "plan/memory_lock.h"

/* A process with no front has no workspace to read weights through. It has no HTTP server either,
 * whose share of the runtime allowance is larger than this. */
#define LONE_STAGING_BYTES (8 * MIB)

/* Touching this much takes a second or more. */
#define SLOW_RESERVE_BYTES (2 * GIB)

static bool check_template(const LoadOptions *options, Error *err) {
    if (options->chat_template && !file_exists(options->chat_template))
        return fail(err, "--chat-template: there is no file %s; check the path",
                    options->chat_template);
    return true;
}

bool instance_check_loadable(const PlannedModel *model, const LoadOptions *options, Error *err) {
    if (!subject_has_headers(model->subject))
        return fail(err,
                    "%s has a config.json and no weights, so it can only be planned; add its "
                    "model.safetensors",
                    model->subject->name);
    return check_template(options, err);
}

/* A download can take an hour, and touching memory that has gone meanwhile is fatal. */
static bool reserve_if_free(Instance *instance, size_t needed_bytes, Error *err) {
    os_heap_trim();
    Supply supply = supply_query("");

    if (needed_bytes > supply_bytes(&supply))
        return fail_as(err, ERROR_DOES_NOT_FIT,
                       "the plan needs %s, and %s has fallen to %s since it was made",
                       size_text(needed_bytes).text, limit_phrase(supply.tightest),
                       size_text(supply_bytes(&supply)).text);

    size_t bytes = placed_host_bytes(&instance->stages);
    if (bytes >= SLOW_RESERVE_BYTES) log_info("reserving %s of memory", size_text(bytes).text);
    return arena_reserve(&instance->memory, bytes, err);
}

static bool reserve_host(Instance *instance, size_t needed_bytes, Error *err) {
    MemoryLock lock = memory_lock_take();
    bool is_reserved = reserve_if_free(instance, needed_bytes, err);

    memory_lock_release(lock);
    return is_reserved;
}

static bool carve(Instance *instance, uint32_t front_count, Error *err) {
    if (!placed_carve(&instance->stages, &instance->memory, err)) return false;
    CHECK(instance->memory.used == instance->memory.size);

    for (; instance->model_count < front_count; instance->model_count++) {
        const Layout *layout = &instance->layouts[instance->model_count];

        if (layout->request_memory.body_bytes_max > instance->request_memory.body_bytes_max)
            instance->request_memory = layout->request_memory;
        if (instance->model_count > 0) engine_join(layout->engine, instance->layouts[0].engine);
    }
    return true;
}

bool instance_load(Instance *instance, Progress progress, Error *err) {
    if (instance->model_count > 0)
        return placed_load(&instance->stages, instance->request_memory.workspace, progress, err);

    Arena staging;
    if (!arena_reserve(&staging, LONE_STAGING_BYTES, err)) return false;

    bool is_loaded = placed_load(&instance->stages, staging, progress, err);
    arena_release(&staging);
    return is_loaded;
}

/* The small files go first, so that a fault in one does not wait for the weights. */
static bool fill(Instance *instance, const Plan *plan, const InstanceOptions *options, Error *err) {
    const PlacedStages *stages = &instance->stages;
    const PlannedDevice *host = &plan->devices[plan->devices[0].device.host];
    size_t unified = host->device.gpu ? placed_gpu_bytes(stages, host->device.gpu) : 0;
    CHECK(placed_host_bytes(stages) + unified ==
          host->demand.total - host->demand.bytes[PART_RUNTIME]);

    if (!reserve_host(instance, host->demand.total, err) ||
        !carve(instance, plan->model_count, err))
        return false;

    for (uint32_t i = 0; i < plan->model_count; i++)
        if (!load_small_files(&instance->layouts[i], &instance->models[i], &plan->models[i].whole,
                              &options->models[i], err))
            return false;
    return placed_reserve(&instance->stages, err) &&
           instance_load(instance, options->progress, err);
}

bool instance_open(Instance *instance, const Plan *plan, const InstanceOptions *options,
                   Error *err) {
    CHECK(plan->fits && plan->flags.on.spec_count == 0);
    *instance = (Instance){0};

    for (uint32_t i = 0; i < plan->model_count; i++)
        if (!instance_check_loadable(&plan->models[i], &options->models[i], err)) return false;

    for (uint32_t i = 0; i < plan->model_count; i++)
        if (!checkpoint_fetch(plan->models[i].whole.checkpoint, options->progress, err))
            return false;

    if (placed_measure(&instance->stages, plan, instance->layouts, err) &&
        fill(instance, plan, options, err))
        return true;

    instance_close(instance);
    return false;
}

bool instance_reserve_part(Instance *instance, const StageSpec *spec,
                           const InstanceOptions *options, Error *err) {
    bool has_front = layout_has_front(spec);
    *instance = (Instance){0};

    if ((has_front && !check_template(&options->models[0], err)) ||
        !placed_measure_part(&instance->stages, spec, instance->layouts, err) ||
        !reserve_host(instance, placed_host_bytes(&instance->stages), err) ||
        !carve(instance, has_front, err))
        return false;

    if (has_front && !load_small_files(&instance->layouts[0], &instance->models[0], spec,
                                       &options->models[0], err))
        return false;
    return placed_reserve(&instance->stages, err);
}

bool instance_open_part(Instance *instance, const StageSpec *spec, const InstanceOptions *options,
                        Error *err) {
    if (instance_reserve_part(instance, spec, options, err) &&
        instance_load(instance, options->progress, err))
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
