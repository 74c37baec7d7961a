#include "plan/layout.h"

static void front_layout(Layout *layout, const StageSpec *spec, Arena arenas[REGION_COUNT]) {
    Arena *requests = &arenas[REGION_REQUESTS];

    layout->engine = engine_layout(&arenas[REGION_ENGINE], &layout->stage, spec->sizes);
    layout->tokenizer = tokenizer_layout(requests, spec->shape->vocab_size);
    layout->chat_template = chat_template_layout(requests);
    layout->request_memory = request_memory_layout(
        requests, &arenas[REGION_INTAKE], spec->sizes.max_model_len, spec->sizes.max_num_seqs);
}

StageMemory layout_stage_memory(Arena *arenas) {
    return (StageMemory){
        .weights = &arenas[REGION_WEIGHTS],
        .kv_cache = &arenas[REGION_KV_CACHE],
        .scratch = &arenas[REGION_SCRATCH],
        .table = &arenas[REGION_TABLE],
        .host = &arenas[REGION_RECORDS],
    };
}

static bool lay_out(Layout *layout, const StageSpec *spec, Arena arenas[REGION_COUNT],
                    bool with_weights, Error *err) {
    StageMemory memory = layout_stage_memory(arenas);
    if (!with_weights) memory.weights = NULL;
    if (!stage_layout(&layout->stage, spec, memory, err)) return false;

    if (spec->layers.first == 0) front_layout(layout, spec, arenas);
    return true;
}

static bool measure(const StageSpec *spec, bool with_weights, Footprint *footprint, Error *err) {
    Layout layout;
    Arena arenas[REGION_COUNT] = {0};
    bool is_sound = lay_out(&layout, spec, arenas, with_weights, err);

    *footprint = (Footprint){.stored_bytes = layout.stage.weights.stored_bytes,
                             .idle_bytes = layout.stage.weights.idle_bytes,
                             .layer_page_bytes_max = layout.stage.model.layer_page_bytes_max};
    for (Region region = 0; region < REGION_COUNT; region++)
        footprint->used[region] = arenas[region].used;
    return is_sound;
}

bool layout_measure(const StageSpec *spec, Footprint *footprint, Error *err) {
    return measure(spec, true, footprint, err);
}

Footprint layout_measure_work(const StageSpec *spec) {
    Footprint footprint;
    Error err;
    CHECK(measure(spec, false, &footprint, &err));
    return footprint;
}

bool layout_carve(Layout *layout, const StageSpec *spec, const Footprint *footprint, Arena *memory,
                  const Arena shared[REGION_COUNT], Error *err) {
    Arena arenas[REGION_COUNT];
    for (Region region = 0; region < REGION_COUNT; region++)
        arenas[region] = shared && shared[region].base
                             ? shared[region]
                             : arena_take_arena(memory, region_bytes(footprint, region));

    if (!lay_out(layout, spec, arenas, true, err)) return false;

    for (Region region = 0; region < REGION_COUNT; region++)
        CHECK(arenas[region].used == footprint->used[region]);
    return true;
}
