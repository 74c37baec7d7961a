/* model.h: takes a checkpoint as far as it goes: planned, and if it is small, loaded and run. */
#ifndef SNUG_TESTS_FUZZ_MODEL_H
#define SNUG_TESTS_FUZZ_MODEL_H

#include "fuzz/fuzz.h"
#include "plan/load.h"
#include "plan/plan.h"

/* Of a model that is run, without the memory for its requests. */
#define MODEL_BYTES_MAX (8 * MIB)
#define MODEL_MEMORY_BYTES (48 * MIB)

static inline bool model_plan(Plan *plan, const Subject *subject, const PlanFlags *given,
                              Error *err) {
    static char storage[PLAN_JSON_BYTES];
    Supply supply = {
        .bytes = {16 * GIB, SIZE_MAX, SIZE_MAX, SIZE_MAX}, .cpus_allowed = 4, .cpu_quota = 4};
    if (!plan_make(plan, subject, 1, given, supply, err)) return false;

    Buffer json = buffer_over(storage, sizeof storage);
    plan_write_json(plan, NULL, &json);
    CHECK(!json.overflowed && fuzz_is_json(buffer_text(&json)));
    return true;
}

static inline void model_answer(const ServedModel *model, Arena *arena) {
    uint32_t prompt[] = {0, model->vocab_size - 1};
    uint32_t dims = engine_embedding_dims(model->engine);
    RequestSpec spec = {.prompt = {prompt, COUNT(prompt)},
                        .max_tokens = dims > 0 ? 0 : 2,
                        .sampling = model->default_sampling,
                        .embedding_dims = dims};
    if (spec.prompt.count + spec.max_tokens > model->max_model_len) return;

    Request *request = request_layout(arena, &spec);
    engine_submit(model->engine, request, (Listener){0});
    while (engine_step(model->engine)) continue;
    CHECK(request_progress(request).finish != FINISH_NONE);
}

/* A config alone runs on weights that are all zero. */
static inline bool model_load_and_answer(Layout *layout, const StageSpec *spec, Error *err) {
    ServedModel model;
    RequestMemory memory = layout->request_memory;
    bool has_weights = checkpoint_tensor_count(spec->checkpoint) > 0;

    if (!load_small_files(layout, &model, spec, &(LoadOptions){.name = "model"}, err) ||
        (has_weights && !stage_load(&layout->stage, memory.workspace, (Progress){0}, err)))
        return false;

    Tokens tokens;
    if (model.tokenizer && !tokenizer_encode(model.tokenizer, text_of("a b, é"), true,
                                             &memory.workspace, &tokens, err))
        return false;

    model_answer(&model, &memory.requests);
    return true;
}

static inline size_t model_bytes_before(const Footprint *footprint, Region end) {
    size_t bytes = 0;
    for (Region region = 0; region < end; region++)
        bytes = add_sat(bytes, region_bytes(footprint, region));
    return bytes;
}

/* In zeroed memory, of which `rest` is left. ERROR_DOES_NOT_FIT for a model that is not small. */
static inline bool model_carve(Layout *layout, const StageSpec *spec, Arena *rest, Error *err) {
    static Arena memory;
    Footprint footprint;
    if (!layout_measure(spec, &footprint, err)) return false;

    size_t model_bytes = model_bytes_before(&footprint, REGION_INTAKE);
    size_t all_bytes = model_bytes_before(&footprint, REGION_COUNT);
    if (model_bytes > MODEL_BYTES_MAX || all_bytes > MODEL_MEMORY_BYTES)
        return fail_as(err, ERROR_DOES_NOT_FIT, "too large to run");

    *rest = fuzz_arena(&memory, MODEL_MEMORY_BYTES);
    memset(rest->base, 0, model_bytes);
    CHECK(layout_carve(layout, spec, &footprint, rest, NULL, err));
    return true;
}

static inline bool model_run_if_small(const Plan *plan, Error *err) {
    static Layout layout;
    if (!subject_check_runs(plan->models[0].subject, err)) return false;

    StageSpec spec = plan->models[0].whole;
    spec.thread_count = 1;
    spec.kernels = &kernels_reference;
    spec.sizes = (EngineSizes){.max_model_len = min_u32(spec.shape->context_max, 8),
                               .kv_tokens = KV_PAGE_TOKENS,
                               .max_num_seqs = 1,
                               .max_num_batched_tokens = 2};

    Arena rest;
    if (!model_carve(&layout, &spec, &rest, err)) return err->kind == ERROR_DOES_NOT_FIT;

    bool has_run = model_load_and_answer(&layout, &spec, err);
    stage_close(&layout.stage);
    tokenizer_close(layout.tokenizer);
    return has_run;
}

/* `path` is a folder or a GGUF file, which exists. */
static inline bool model_try(const char *path) {
    static Plan plan;
    static Subject subject;
    static const PlanFlags none;

    Error err = {0};
    bool is_taken = subject_open(&subject, path, &err) &&
                    model_plan(&plan, &subject, &none, &err) && model_run_if_small(&plan, &err);
    subject_close(&subject);
    return is_taken || fuzz_refused(&err);
}

#endif
