#include "plan/placed.h"

#include <stdlib.h>

#include "engine/rehearsal.h"

#define DEVICE_REGIONS REGION_TABLE

struct PlacedStage {
    StageSpec spec;
    Footprint footprint;
    Layout *layout;
    Layout later; /* For all but a model's first. */

    /* The first stage on a GPU has the scratch that all of its stages share. */
    GpuRegion regions[DEVICE_REGIONS];
};

static PlacedStage *end_of(const PlacedStages *placed) {
    return placed->stages + placed->count;
}

static bool has_layers(const PlacedStage *stage) {
    return !range_is_empty(stage->spec.layers);
}

bool placed_measure(PlacedStages *placed, const Plan *plan, Layout *firsts, Error *err) {
    *placed = (PlacedStages){
        .stages = calloc((size_t)plan->model_count * plan->device_count, sizeof *placed->stages)};
    CHECK(placed->stages);

    /* Layers go to devices in the devices' order. */
    for (uint32_t model = 0; model < plan->model_count; model++) {
        for (uint32_t device = 0; device < plan->device_count; device++) {
            if (range_is_empty(plan->devices[device].layers[model])) continue;

            PlacedStage *stage = &placed->stages[placed->count++];
            stage->spec = plan_stage(plan, model, device);
            stage->layout = stage->spec.layers.first == 0 ? &firsts[model] : &stage->later;
            if (!layout_measure(&stage->spec, &stage->footprint, err)) return false;
        }
    }
    return true;
}

bool placed_measure_part(PlacedStages *placed, const StageSpec *spec, Layout *layout, Error *err) {
    PlacedStage *stage = calloc(1, sizeof *stage);
    CHECK(stage);
    *placed = (PlacedStages){.stages = stage, .count = 1};

    stage->spec = *spec;
    stage->layout = layout;
    if (!has_layers(stage)) stage->spec.device = NULL;
    return layout_measure(&stage->spec, &stage->footprint, err);
}

/* NULL for the host. */
static const Gpu *holder_of(const PlacedStage *stage, Region region) {
    return region < DEVICE_REGIONS ? stage->spec.device : NULL;
}

/* A region of all the stages that `holder` holds it for. */
static size_t held_bytes(const PlacedStages *placed, const Gpu *holder, Region region) {
    size_t held = 0;

    for (const PlacedStage *stage = placed->stages; stage < end_of(placed); stage++) {
        size_t bytes =
            holder_of(stage, region) == holder ? region_bytes(&stage->footprint, region) : 0;
        held = region_is_shared(region) ? max_size(held, bytes) : held + bytes;
    }
    return held;
}

static size_t all_held_bytes(const PlacedStages *placed, const Gpu *holder) {
    size_t bytes = 0;
    for (Region region = 0; region < REGION_COUNT; region++)
        bytes += held_bytes(placed, holder, region);
    return bytes;
}

size_t placed_host_bytes(const PlacedStages *placed) {
    return all_held_bytes(placed, NULL);
}

size_t placed_gpu_bytes(const PlacedStages *placed, const Gpu *gpu) {
    return all_held_bytes(placed, gpu);
}

static PlacedStage *first_on(const PlacedStages *placed, const Gpu *gpu) {
    PlacedStage *stage = placed->stages;
    while (stage->spec.device != gpu) stage++;
    return stage;
}

/* Models lay out the scratch differently, so it cannot be cut into chunks. */
static Arena device_arena(const PlacedStages *placed, PlacedStage *stage, Region region) {
    bool is_shared = region_is_shared(region);
    GpuRegion *memory =
        &(is_shared ? first_on(placed, stage->spec.device) : stage)->regions[region];

    memory->chunk_bytes_max = is_shared ? SIZE_MAX : stage->spec.device->chunk_bytes_max;
    return gpu_region_arena(memory, region_bytes(&stage->footprint, region));
}

static bool carve_stage(const PlacedStages *placed, PlacedStage *stage, Arena *host,
                        const Arena shared[REGION_COUNT], Error *err) {
    Arena given[REGION_COUNT];
    for (Region region = 0; region < REGION_COUNT; region++)
        given[region] =
            holder_of(stage, region) ? device_arena(placed, stage, region) : shared[region];

    return layout_carve(stage->layout, &stage->spec, &stage->footprint, host, given, err);
}

bool placed_carve(PlacedStages *placed, Arena *host, Error *err) {
    Arena shared[REGION_COUNT] = {0};
    for (Region region = 0; region < REGION_COUNT; region++)
        if (region_is_shared(region))
            shared[region] = arena_take_arena(host, held_bytes(placed, NULL, region));

    for (PlacedStage *stage = placed->stages; stage < end_of(placed); stage++) {
        if (!carve_stage(placed, stage, host, shared, err)) return false;
        placed->carved_count++;
        if (stage == placed->stages) continue;

        Stage *own = &stage->layout->stage;
        stage_borrow_threads(own, &placed->stages->layout->stage);
        if (stage->spec.layers.first > 0)
            pipeline_append(&stage[-1].layout->stage.link, &own->link);
    }
    return true;
}

static bool reserve_regions(const PlacedStages *placed, Gpu *gpu, Error *err) {
    for (PlacedStage *stage = placed->stages; stage < end_of(placed); stage++)
        for (Region region = 0; stage->spec.device == gpu && region < DEVICE_REGIONS; region++)
            if (!gpu->ops->reserve(gpu, &stage->regions[region], err)) return false;
    return true;
}

static bool rehearse(const PlacedStages *placed, Gpu *gpu, Error *err) {
    for (PlacedStage *stage = placed->stages; stage < end_of(placed); stage++) {
        if (stage->spec.device != gpu) continue;

        gpu->ops->set_threads(gpu, stage->spec.thread_count);
        if (!rehearsal_run(&stage->layout->stage, stage->spec.sizes, GPU_REHEARSES, err))
            return false;
        gpu->ops->clear(&stage->regions[REGION_KV_CACHE]);
    }
    return true;
}

/* Where an allocation may spill to the host in silence, its success proves nothing. */
static bool reserve_on(const PlacedStages *placed, Gpu *gpu, Error *err) {
    size_t planned = all_held_bytes(placed, gpu) + DRIVER_BYTES;
    size_t before = gpu->ops->free_bytes(gpu);

    if (planned > before)
        return fail_as(err, ERROR_DOES_NOT_FIT,
                       "the plan needs %s of %s, whose free memory has fallen to %s since it was "
                       "made",
                       size_text(planned).text, gpu->name, size_text(before).text);

    log_info("reserving %s, and rehearsing its largest steps", gpu->name);
    if (!reserve_regions(placed, gpu, err) || !rehearse(placed, gpu, err)) return false;

    size_t taken = sub_sat(before, gpu->ops->free_bytes(gpu));
    if (taken > planned)
        return fail_as(err, ERROR_DOES_NOT_FIT,
                       "%s lost %s of free memory while snug rehearsed, and the plan is for %s; "
                       "unless another program took it, ggml needs more than its allowance, so "
                       "lower --max-num-batched-tokens or --max-model-len",
                       gpu->name, size_text(taken).text, size_text(planned).text);
    return true;
}

bool placed_reserve(const PlacedStages *placed, Error *err) {
    for (PlacedStage *stage = placed->stages; stage < end_of(placed); stage++) {
        Gpu *gpu = stage->spec.device;
        if (gpu && stage == first_on(placed, gpu) && !reserve_on(placed, gpu, err)) return false;
    }
    return true;
}

bool placed_load(const PlacedStages *placed, Arena staging, Progress progress, Error *err) {
    for (PlacedStage *stage = placed->stages; stage < end_of(placed); stage++)
        if (has_layers(stage) && !stage_load(&stage->layout->stage, staging, progress, err))
            return false;
    return true;
}

void placed_close(PlacedStages *placed) {
    while (placed->carved_count > 0) {
        PlacedStage *stage = &placed->stages[--placed->carved_count];
        if (has_layers(stage)) stage_close(&stage->layout->stage);

        for (Region region = 0; stage->spec.device && region < DEVICE_REGIONS; region++)
            stage->spec.device->ops->release(&stage->regions[region]);
    }

    free(placed->stages);
    *placed = (PlacedStages){0};
}

static bool dry_run_stage(const PlacedStages *placed, PlacedStage *stage, Error *err) {
    Arena arenas[REGION_ENGINE];
    for (Region region = 0; region < DEVICE_REGIONS; region++)
        arenas[region] = device_arena(placed, stage, region);

    /* Only the records are touched, and none of the buffers. */
    for (Region region = DEVICE_REGIONS; region < REGION_ENGINE; region++) {
        size_t bytes = region_bytes(&stage->footprint, region);
        arenas[region] = (Arena){.base = calloc(1, bytes), .size = bytes};
        CHECK(arenas[region].base);
    }

    Stage *own = &stage->later.stage;
    bool runs = stage_layout(own, &stage->spec, layout_stage_memory(arenas), err) &&
                rehearsal_run(own, stage->spec.sizes, GPU_DRY_RUNS, err);

    for (Region region = DEVICE_REGIONS; region < REGION_ENGINE; region++)
        free(arenas[region].base);
    return runs;
}

bool placed_dry_run(const Plan *plan, Error *err) {
    Layout unused[MODELS_MAX];
    PlacedStages placed;
    bool runs = placed_measure(&placed, plan, unused, err);

    for (PlacedStage *stage = placed.stages; runs && stage < end_of(&placed); stage++)
        runs = !stage->spec.device || dry_run_stage(&placed, stage, err);

    placed_close(&placed);
    return runs;
}
