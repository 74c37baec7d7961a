#include "plan/instance.h"

#include "base/os.h"

typedef enum OptionalFile {
    FILE_TOKENIZER,
    FILE_TOKENIZER_CONFIG,
    FILE_SPECIAL_TOKENS,
    FILE_TEMPLATE,
    FILE_GENERATION_CONFIG,
    FILE_COUNT,
} OptionalFile;

static const char *const file_names[FILE_COUNT] = {
    [FILE_TOKENIZER] = "tokenizer.json",
    [FILE_TOKENIZER_CONFIG] = "tokenizer_config.json",
    [FILE_SPECIAL_TOKENS] = "special_tokens_map.json",
    [FILE_TEMPLATE] = "chat_template.jinja",
    [FILE_GENERATION_CONFIG] = "generation_config.json",
};

typedef struct Files {
    const char *paths[FILE_COUNT]; /* NULL for those that the checkpoint lacks. */
    Path storage[FILE_COUNT];
} Files;

static bool find_files(const Checkpoint *checkpoint, Files *files, Error *err) {
    for (OptionalFile file = 0; file < FILE_COUNT; file++) {
        Path *path = &files->storage[file];
        if (!path_format(path, err, "%s/%s", checkpoint_folder(checkpoint), file_names[file]) ||
            !file_check_link(path->text, err))
            return false;

        files->paths[file] = file_exists(path->text) ? path->text : NULL;
    }
    return true;
}

/* A download can take an hour, and touching memory that has gone meanwhile is fatal. */
static bool reserve(Instance *instance, const Demand *demand, Error *err) {
    os_heap_trim();
    Supply supply = supply_query("");

    if (demand->total > supply_bytes(&supply))
        return fail_as(err, ERROR_DOES_NOT_FIT,
                       "the plan needs %s, and %s has fallen to %s since it was made; start snug "
                       "again to plan for that",
                       size_text(demand->total).text, limit_phrase(supply.tightest),
                       size_text(supply_bytes(&supply)).text);

    return arena_reserve(&instance->memory, demand->total - demand->bytes[PART_RUNTIME], err);
}

static bool load_tokenizer(Instance *instance, const char *path, Error *err) {
    if (!path) return true;

    Arena workspace = instance->layout.request_memory.workspace;
    CHECK(workspace.size >= tokenizer_load_workspace_bytes(instance->model.vocab_size));
    if (!tokenizer_load(instance->layout.tokenizer, path, &workspace, err)) return false;

    instance->model.tokenizer = instance->layout.tokenizer;
    return true;
}

static bool load_chat_template(Instance *instance, const Files *found, const char *override,
                               Error *err) {

    ChatTemplateFiles files = {
        .override = override,
        .jinja = found->paths[FILE_TEMPLATE],
        .tokenizer_config = found->paths[FILE_TOKENIZER_CONFIG],
        .special_tokens_map = found->paths[FILE_SPECIAL_TOKENS],
    };

    ChatTemplate *template = instance->layout.chat_template;
    Arena workspace = instance->layout.request_memory.workspace;
    if (!chat_template_load(template, &files, &workspace, err)) return false;

    if (chat_template_exists(template)) instance->model.chat_template = template;
    return true;
}

static bool load_generation_config(Instance *instance, const StageSpec *spec, const char *path,
                                   Error *err) {
    GenerationConfig *generation = &instance->generation;
    const Tokenizer *tokenizer = instance->model.tokenizer;

    if (!generation_config_load(generation, checkpoint_config(spec->checkpoint), path,
                                instance->layout.request_memory.workspace, err))
        return false;

    /* Fine-tunes often name their end-of-turn token only in the tokenizer's settings. */
    uint32_t eos = 0;
    Text eos_text = chat_template_eos_token(instance->layout.chat_template);
    if (tokenizer && tokenizer_find_added(tokenizer, eos_text, &eos) &&
        !generation_config_add_eos(generation, eos, err))
        return false;

    instance->model.default_sampling = generation->sampling;
    engine_set_ending(instance->layout.engine, tokenizer,
                      (Tokens){generation->eos, generation->eos_count});
    return true;
}

static bool load(Instance *instance, const StageSpec *spec, const InstanceOptions *options,
                 Error *err) {
    Layout *layout = &instance->layout;
    instance->model = (ServedModel){
        .name = options->name,
        .engine = layout->engine,
        .vocab_size = spec->shape->vocab_size,
        .max_model_len = spec->sizes.max_model_len,
    };

    /* The small files go first, so that a fault in one does not wait for the weights. */
    Files files;
    return find_files(spec->checkpoint, &files, err) &&
           load_tokenizer(instance, files.paths[FILE_TOKENIZER], err) &&
           load_chat_template(instance, &files, options->chat_template, err) &&
           load_generation_config(instance, spec, files.paths[FILE_GENERATION_CONFIG], err) &&
           stage_load(&layout->stage, layout->request_memory.workspace, options->progress, err);
}

bool instance_open(Instance *instance, const Plan *plan, const InstanceOptions *options,
                   Error *err) {
    CHECK(plan->fits && plan->model_count == 1 && plan->flags.on.spec_count == 0);
    const StageSpec *spec = &plan->models[0].whole;
    *instance = (Instance){0};

    if (plan->estimated)
        return fail(err,
                    "%s has a config.json and no weights, so it can only be planned; add its "
                    "model.safetensors",
                    plan->models[0].subject->name);

    if (options->chat_template && !file_exists(options->chat_template))
        return fail(err, "--chat-template: there is no file %s; check the path",
                    options->chat_template);

    Footprint footprint;
    if (!checkpoint_fetch(spec->checkpoint, options->progress, err) ||
        !layout_measure(spec, &footprint, err) || !reserve(instance, &plan->devices[0].demand, err))
        return false;

    if (!layout_carve(&instance->layout, spec, &footprint, &instance->memory, err)) {
        arena_release(&instance->memory);
        return false;
    }
    if (load(instance, spec, options, err)) return true;

    instance_close(instance);
    return false;
}

void instance_close(Instance *instance) {
    engine_stop(instance->layout.engine);
    stage_close(&instance->layout.stage);
    tokenizer_close(instance->layout.tokenizer);
    arena_release(&instance->memory);
}
