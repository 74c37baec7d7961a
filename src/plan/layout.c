#include "plan/layout.h"

static bool has_layers(const StageSpec *spec) {
    return spec->layers.first < spec->layers.end;
}

/* For a front with no stage of its own to ask. */
static bool model_has_states(StageSpec whole) {
    whole.layers = (LayerRange){0, whole.shape->layer_count};

    Stage stage;
    Arena counted = {0};
    StageMemory memory = {.kv_cache = &counted, .scratch = &counted, .host = &counted};
    Error err;
    CHECK(stage_layout(&stage, &whole, memory, &err));
    return stage.model_has_states;
}

static Engine *front_engine_layout(Layout *layout, const StageSpec *spec, Arena *arena) {
    Stage *stage = has_layers(spec) ? &layout->stage : NULL;
    EngineModel model = {
        .vocab_size = spec->shape->vocab_size,
        .embedding_dims = spec->shape->embeds ? spec->shape->width : 0,
        .has_states = stage ? stage->model_has_states : model_has_states(*spec),
        .page_blocks = stage ? &stage->model.page_blocks : NULL,
    };

    Engine *engine = engine_layout(arena, model, spec->sizes);
    if (engine && stage) {
        layout->local = local_pipeline(&stage->link);
        engine_set_pipeline(engine, &layout->local.pipeline, 1);
    }
    return engine;
}

static void front_layout(Layout *layout, const StageSpec *spec, Arena arenas[REGION_COUNT]) {
    Arena *requests = &arenas[REGION_REQUESTS];

    layout->engine = front_engine_layout(layout, spec, &arenas[REGION_ENGINE]);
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

    *layout = (Layout){0};
    if (has_layers(spec) && !stage_layout(&layout->stage, spec, memory, err)) return false;

    if (spec->link_layout) layout->link = spec->link_layout(&arenas[REGION_RECORDS], spec);
    if (layout_has_front(spec)) front_layout(layout, spec, arenas);
    return true;
}

static bool measure(const StageSpec *spec, bool with_weights, Footprint *footprint, Error *err) {
    Layout layout;
    Arena arenas[REGION_COUNT] = {0};
    bool is_sound = lay_out(&layout, spec, arenas, with_weights, err);

    *footprint = (Footprint){.stored_bytes = layout.stage.weights.stored_bytes,
                             .idle_bytes = layout.stage.weights.idle_bytes,
                             .products = layout.stage.weights.products,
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
