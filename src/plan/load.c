#include "plan/load.h"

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

/* A GGUF file has it all, and what lies beside it may be another model's. */
static bool find_gguf(const Checkpoint *checkpoint, Files *files, Error *err) {
    Path *path = &files->storage[0];
    *files =
        (Files){.paths = {[FILE_TOKENIZER] = path->text, [FILE_TOKENIZER_CONFIG] = path->text}};

    return path_format(path, err, "%s/%s", checkpoint_folder(checkpoint),
                       checkpoint_gguf_name(checkpoint));
}

static bool find_files(const Checkpoint *checkpoint, Files *files, Error *err) {
    if (checkpoint_gguf_name(checkpoint)) return find_gguf(checkpoint, files, err);

    for (OptionalFile file = 0; file < FILE_COUNT; file++) {
        Path *path = &files->storage[file];
        if (!path_format(path, err, "%s/%s", checkpoint_folder(checkpoint), file_names[file]) ||
            !file_check_link(path->text, err))
            return false;

        files->paths[file] = file_exists(path->text) ? path->text : NULL;
    }
    return true;
}

static bool load_tokenizer(Layout *layout, ServedModel *model, const char *path, Error *err) {
    if (!path) return true;

    Arena workspace = layout->request_memory.workspace;
    CHECK(workspace.size >= tokenizer_load_workspace_bytes(model->vocab_size));
    if (!tokenizer_load(layout->tokenizer, path, &workspace, err)) return false;

    model->tokenizer = layout->tokenizer;
    return true;
}

static bool load_chat_template(Layout *layout, ServedModel *model, const Files *found,
                               const char *override, Error *err) {
    ChatTemplateFiles files = {
        .override = override,
        .jinja = found->paths[FILE_TEMPLATE],
        .tokenizer_config = found->paths[FILE_TOKENIZER_CONFIG],
        .special_tokens_map = found->paths[FILE_SPECIAL_TOKENS],
    };

    ChatTemplate *template = layout->chat_template;
    Arena workspace = layout->request_memory.workspace;
    if (!chat_template_load(template, &files, &workspace, err)) return false;

    if (chat_template_exists(template)) model->chat_template = template;
    return true;
}

static bool load_generation_config(Layout *layout, ServedModel *model, const StageSpec *spec,
                                   const char *path, Error *err) {
    GenerationConfig *generation = &layout->generation;
    const Tokenizer *tokenizer = model->tokenizer;

    if (!generation_config_load(generation, checkpoint_config(spec->checkpoint), path,
                                layout->request_memory.workspace, err))
        return false;

    /* Fine-tunes often name their end-of-turn token only in the tokenizer's settings. */
    uint32_t eos = 0;
    Text eos_text = chat_template_eos_token(layout->chat_template);
    if (tokenizer && tokenizer_find_added(tokenizer, eos_text, &eos) &&
        !generation_config_add_eos(generation, eos, err))
        return false;

    model->default_sampling = generation->sampling;
    engine_set_ending(layout->engine, tokenizer, (Tokens){generation->eos, generation->eos_count});
    return true;
}

bool load_small_files(Layout *layout, ServedModel *model, const StageSpec *spec,
                      const LoadOptions *options, Error *err) {
    *model = (ServedModel){
        .name = options->name,
        .engine = layout->engine,
        .vocab_size = spec->shape->vocab_size,
        .max_model_len = spec->sizes.max_model_len,
    };

    Files files;
    return find_files(spec->checkpoint, &files, err) &&
           load_tokenizer(layout, model, files.paths[FILE_TOKENIZER], err) &&
           load_chat_template(layout, model, &files, options->chat_template, err) &&
           load_generation_config(layout, model, spec, files.paths[FILE_GENERATION_CONFIG], err);
}
