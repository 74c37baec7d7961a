/* layout.h: everything that one stage of a model takes, in one function.
 * The planner runs it on arenas that count and the loader on real ones: there is no other formula.
 *
 * A stage that starts at layer 0 comes with the model's front (engine, tokenizer, template and
 * requests) unless its spec omits that. With the layers {0, 0} there is a front and no stage. */
#ifndef SNUG_PLAN_LAYOUT_H
#define SNUG_PLAN_LAYOUT_H

#include "engine/generation_config.h"
#include "engine/request_memory.h"
#include "engine/served_model.h"
#include "engine/stage.h"

/* A total in whole pages can be a cgroup's limit to the byte. */
#define PAGE_BYTES (4 * KIB)

/* An arena each. */
typedef enum Region {
    /* On the stage's device. */
    REGION_WEIGHTS,
    REGION_KV_CACHE,
    REGION_SCRATCH,

    /* On its host. */
    REGION_TABLE,
    REGION_RECORDS,

    /* Once for a model, on the host of the stage that starts it. */
    REGION_ENGINE,
    REGION_INTAKE,
    REGION_REQUESTS,

    REGION_COUNT,
} Region;

/* A device runs one step at a time, and a server reads one request at a time, so the models of a
 * process share these. */
static inline bool region_is_shared(Region region) {
    return region == REGION_SCRATCH || region == REGION_INTAKE;
}

typedef struct Footprint {
    size_t used[REGION_COUNT];
    size_t stored_bytes; /* Of the tensors to be read. */
    size_t idle_bytes;   /* Of the weights that one token does not read. */
    uint64_t products;   /* The weights that one token is multiplied by. */
    size_t layer_page_bytes_max;
} Footprint;

static inline size_t region_bytes(const Footprint *footprint, Region region) {
    return round_up(footprint->used[region], PAGE_BYTES);
}

/* Holds a Stage, so it stays where it was laid out. */
typedef struct Layout {
    Stage stage;
    LocalPipeline local; /* From `stage` on. The engine has it, until it is given another. */
    void *link;          /* From the spec's `link_layout`. */
    Engine *engine;
    Tokenizer *tokenizer;
    ChatTemplate *chat_template;
    RequestMemory request_memory;
    GenerationConfig generation;
} Layout;

static inline bool layout_has_front(const StageSpec *spec) {
    return spec->layers.first == 0 && !spec->omits_front;
}

/* From an arena for each region up to the engine's. */
StageMemory layout_stage_memory(Arena *arenas);

/* `footprint` is filled even after a fault in the tensors. */
bool layout_measure(const StageSpec *spec, Footprint *footprint, Error *err);

/* All but the weights and their table, so it is quick and cannot fail. */
Footprint layout_measure_work(const StageSpec *spec);

/* Takes each region of `footprint` from `memory`, but those that `shared` has, if it is given. */
bool layout_carve(Layout *layout, const StageSpec *spec, const Footprint *footprint, Arena *memory,
                  const Arena shared[REGION_COUNT], Error *err);

#endif
