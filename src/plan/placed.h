/* placed.h: a plan's stages on this machine's devices, from measuring them to loading them. */
#ifndef SNUG_PLAN_PLACED_H
#define SNUG_PLAN_PLACED_H

#include "plan/plan.h"

typedef struct PlacedStage PlacedStage;

/* By model, and then in the order of their layers. */
typedef struct PlacedStages {
    PlacedStage *stages;
    uint32_t count;
    uint32_t carved_count;
} PlacedStages;

/* Each model's first stage will be in its one of `firsts`. Close it whether or not this succeeds.
 */
bool placed_measure(PlacedStages *placed, const Plan *plan, Layout *firsts, Error *err);

/* Likewise for one part of a model, which will be in `layout`. */
bool placed_measure_part(PlacedStages *placed, const StageSpec *spec, Layout *layout, Error *err);

/* What `placed_carve` takes. */
size_t placed_host_bytes(const PlacedStages *placed);

/* What `placed_reserve` takes of one GPU, but for its driver. */
size_t placed_gpu_bytes(const PlacedStages *placed, const Gpu *gpu);

/* Lays out every stage, and joins each model's into a pipeline. */
bool placed_carve(PlacedStages *placed, Arena *host, Error *err);

/* Takes the GPUs' memory, rehearses the largest steps, and holds what they then use to the plan. */
bool placed_reserve(const PlacedStages *placed, Error *err);

bool placed_load(const PlacedStages *placed, Arena staging, Progress progress, Error *err);
void placed_close(PlacedStages *placed);

/* For a plan of this machine: whether its GPUs have every op that their stages need, and the room
 * to run each. It takes none of their memory. */
bool placed_dry_run(const Plan *plan, Error *err);

#endif
