/* Takes the words of `snug bench`, with --prompt-tokens N, and prompts of N 32-bit token ids on
 * standard input. Writes the logits that follow every token but a prompt's last, as floats. */
#include "cli/loaded.h"

/* The stage keeps only its latest round of logits, so a step must not have more rows than one. */
#define STEP_ROWS 32

static bool write_rows(const Model *model, uint32_t count, Error *err) {
    size_t vocab_size = model->shape->vocab_size;

    for (uint32_t row = 0; row < count; row++) {
        const float *logits = model->backend->ops->read_row(model->backend, model->logits, row);
        if (fwrite(logits, sizeof *logits, vocab_size, stdout) != vocab_size)
            return fail(err, "cannot write the logits");
    }
    return true;
}

static bool score_prompt(const Instance *instance, Tokens prompt, Error *err) {
    Engine *engine = instance->models[0].engine;
    const Model *model = &instance->layouts[0].stage.model;
    CHECK(model->logits.rows == STEP_ROWS);

    for (uint32_t i = 0; i < prompt.count; i++)
        if (prompt.ids[i] >= model->shape->vocab_size)
            return fail(err, "token %u is outside the vocabulary", prompt.ids[i]);

    RequestSpec spec = {
        .prompt = prompt, .sampling = SAMPLING_PLAIN, .logprobs = true, .prompt_logprobs = true};
    Arena memory = instance->request_memory.requests;
    engine_submit(engine, request_layout(&memory, &spec), (Listener){0});

    for (uint32_t first = 0; first < prompt.count - 1; first += STEP_ROWS) {
        CHECK(engine_step(engine));
        if (!write_rows(model, min_u32(STEP_ROWS, prompt.count - 1 - first), err)) return false;
    }

    while (engine_step(engine)) continue;
    return true;
}

static bool score_prompts(void *context, const Instance *instance, const Plan *plan, Error *err) {
    (void)plan;
    uint32_t count = ((const Options *)context)->prompt_tokens;
    Arena workspace = instance->request_memory.workspace;
    uint32_t *ids = arena_take(&workspace, count, sizeof *ids);

    while (fread(ids, sizeof *ids, count, stdin) == count)
        if (!score_prompt(instance, (Tokens){ids, count}, err)) return false;
    return true;
}

static bool run(Options *options, Error *err) {
    if (options->prompt_tokens < 2) return fail(err, "pass --prompt-tokens 2 or more");

    uint32_t context = (uint32_t)round_up(options->prompt_tokens, KV_PAGE_TOKENS);
    options->plan.each.sizes = (EngineSizes){
        .max_model_len = context,
        .kv_tokens = context,
        .max_num_seqs = STEP_ROWS,
        .max_num_batched_tokens = STEP_ROWS,
        .forgets_prefixes = true,
    };
    return loaded_run(options, score_prompts, options, err);
}

int main(int argc, char **argv) {
    static Options options;
    Error err = {0};

    bool done = options_parse(argc, argv, &options, &err) && run(&options, &err);
    options_close(&options);
    if (!done) log_error("%s", err.message);
    return !done;
}
