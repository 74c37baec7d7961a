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
static bool reserve_if_free(Instance *instance, const Demand *demand, Error *err) {
    os_heap_trim();
    Supply supply = supply_query("");

    if (demand->total > supply_bytes(&supply))
        return fail_as(err, ERROR_DOES_NOT_FIT,
                       "the plan needs %s, and %s has fallen to %s since it was made",
                       size_text(demand->total).text, limit_phrase(supply.tightest),
                       size_text(supply_bytes(&supply)).text);

    return arena_reserve(&instance->memory, demand->total - demand->bytes[PART_RUNTIME], err);
}

static bool reserve(Instance *instance, const Demand *demand, Error *err) {
    MemoryLock lock = memory_lock_take();
    bool is_reserved = reserve_if_free(instance, demand, err);

    memory_lock_release(lock);
    return is_reserved;
}

static void take_shared(Arena *memory, const Footprint *footprints, uint32_t count,
                        Arena shared[REGION_COUNT]) {
    for (Region region = 0; region < REGION_COUNT; region++) {
        size_t largest = 0;
        for (uint32_t i = 0; i < count; i++)
            largest = max_size(largest, region_bytes(&footprints[i], region));

        shared[region] = region_is_shared(region) ? arena_take_arena(memory, largest) : (Arena){0};
    }
}

static bool carve(Instance *instance, const Plan *plan, const Footprint *footprints, Error *err) {
    Arena shared[REGION_COUNT];
    take_shared(&instance->memory, footprints, plan->model_count, shared);

    for (uint32_t i = 0; i < plan->model_count; i++) {
        Layout *layout = &instance->layouts[i];
        if (!layout_carve(layout, &plan->models[i].whole, &footprints[i], &instance->memory, shared,
                          err))
            return false;

        instance->model_count++;
        if (layout->request_memory.body_bytes_max > instance->request_memory.body_bytes_max)
            instance->request_memory = layout->request_memory;
        if (i == 0) continue;

        stage_borrow_threads(&layout->stage, &instance->layouts[0].stage);
        engine_join(layout->engine, instance->layouts[0].engine);
    }

    CHECK(instance->memory.used == instance->memory.size);
    return true;
}

/* The small files go first, so that a fault in one does not wait for the weights. */
static bool load(Instance *instance, const Plan *plan, const InstanceOptions *options, Error *err) {
    for (uint32_t i = 0; i < plan->model_count; i++)
        if (!load_small_files(&instance->layouts[i], &instance->models[i], &plan->models[i].whole,
                              &options->models[i], err))
            return false;

    for (uint32_t i = 0; i < plan->model_count; i++)
        if (!stage_load(&instance->layouts[i].stage, instance->request_memory.workspace,
                        options->progress, err))
            return false;
    return true;
}

bool instance_open(Instance *instance, const Plan *plan, const InstanceOptions *options,
                   Error *err) {
    CHECK(plan->fits && plan->flags.on.spec_count == 0);
    *instance = (Instance){0};

    for (uint32_t i = 0; i < plan->model_count; i++)
        if (!check_loadable(&plan->models[i], &options->models[i], err)) return false;

    Footprint footprints[MODELS_MAX];
    for (uint32_t i = 0; i < plan->model_count; i++) {
        const StageSpec *spec = &plan->models[i].whole;
        if (!checkpoint_fetch(spec->checkpoint, options->progress, err) ||
            !layout_measure(spec, &footprints[i], err))
            return false;
    }

    if (reserve(instance, &plan->devices[0].demand, err) &&
        carve(instance, plan, footprints, err) && load(instance, plan, options, err))
        return true;

    instance_close(instance);
    return false;
}

void instance_close(Instance *instance) {
    if (instance->model_count > 0) engine_stop(instance->layouts[0].engine);

    for (uint32_t i = instance->model_count; i-- > 0;) {
        stage_close(&instance->layouts[i].stage);
        tokenizer_close(instance->layouts[i].tokenizer);
    }
    arena_release(&instance->memory);
}
