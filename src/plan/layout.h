/* layout.h: everything that serving a model takes, in one function.
 * The planner runs it on arenas that count and the loader on real ones: there is no other formula.
 */
#ifndef SNUG_PLAN_LAYOUT_H
#define SNUG_PLAN_LAYOUT_H

#include "engine/request_memory.h"
#include "engine/served_model.h"
#include "engine/stage.h"

typedef enum Part {
    PART_WEIGHTS,
    PART_KV_CACHE,
    PART_SCRATCH,
    PART_REQUESTS,
    PART_RUNTIME, /* What snug does not lay out itself, so it has no arena. */
    PART_COUNT,
} Part;

/* "kv_cache", for JSON, and "KV cache", for people. */
const char *part_key(Part part);
const char *part_label(Part part);

typedef struct Demand {
    size_t bytes[PART_COUNT];
    size_t total;
    size_t tensor_bytes; /* To be read, as they are stored. */
} Demand;

/* Holds a Stage, so it stays where it was laid out. */
typedef struct Layout {
    Stage stage;
    Engine *engine;
    Tokenizer *tokenizer;
    ChatTemplate *chat_template;
    RequestMemory request_memory;
} Layout;

bool layout_measure(const StageSpec *spec, Demand *demand, Error *err);

/* `memory` holds all of `demand` but its runtime. */
bool layout_carve(Layout *layout, const StageSpec *spec, const Demand *demand, Arena *memory,
                  Error *err);

#endif
