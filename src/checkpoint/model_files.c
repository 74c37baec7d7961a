#include "checkpoint/model_files.h"

#include "checkpoint/safetensors.h"

#define CONFIG_NAME "config.json"
#define SINGLE_NAME "model.safetensors"
#define INDEX_NAME "model.safetensors.index.json"

#define CONFIG_BYTES_MAX (16 * MIB)
#define INDEX_BYTES_MAX (256 * MIB)

static const char *const companion_names[] = {
    "generation_config.json",  "tokenizer.json",      "tokenizer_config.json",
    "special_tokens_map.json", "chat_template.jinja",
};

static bool read_one(Source *source, const char *name, HeadReader reader, Error *err) {
    return source->ops->read_heads(source, &name, 1, &reader, err);
}

/* One byte over the limit shows that a file is over it. */
static size_t measure_config(Text start) {
    (void)start;
    return CONFIG_BYTES_MAX + 1;
}

static size_t measure_index(Text start) {
    (void)start;
    return INDEX_BYTES_MAX + 1;
}

static bool check_length(const FileHead *head, size_t bytes_max, Error *err) {
    if (head->bytes.length <= bytes_max) return true;
    return fail(err, "it is over %s; is it the right file?", size_text(bytes_max).text);
}

static bool take_config(void *context, const FileHead *head, Error *err) {
    ModelFiles *files = context;
    if (!head->exists) return true;
    if (!check_length(head, CONFIG_BYTES_MAX, err)) return false;

    files->config = json_parse(head->bytes, NULL, err);
    if (!files->config) return fail(err, "%s; mend it, or download it again", err->message);
    if (json_is_object(files->config)) return true;

    return fail(err, "it holds %s, not an object; mend it, or download it again",
                json_kind(files->config));
}

static bool take_single(void *context, const FileHead *head, Error *err) {
    TensorTable *table = context;
    if (!head->exists) return true;

    return name_list_add(&table->files, head->name, err) &&
           safetensors_parse(head->bytes, head->size, 0, table, err);
}

static bool take_index(void *context, const FileHead *head, Error *err) {
    ModelFiles *files = context;
    files->has_index = head->exists;
    if (!head->exists) return true;

    return check_length(head, INDEX_BYTES_MAX, err) &&
           safetensors_parse_index(head->bytes, &files->table.files, err);
}

static bool take_shard(void *context, const FileHead *head, Error *err) {
    if (!head->exists)
        return fail(err, "this shard is missing; download or copy the whole model again");
    return safetensors_parse(head->bytes, head->size, (uint32_t)head->index, context, err);
}

static bool has_ending(const char *name, const char *ending) {
    size_t skipped = sub_sat(strlen(name), strlen(ending));
    return strcmp(name + skipped, ending) == 0;
}

static bool add_safetensors(const NameList *listing, const char *start, NameList *shards,
                            Error *err) {
    for (size_t i = 0; i < listing->count; i++) {
        const char *name = listing->names[i];
        if (!text_starts_with(text_of(name), text_of(start))) continue;
        if (has_ending(name, ".safetensors") && !name_list_add(shards, name, err)) return false;
    }
    return true;
}

static bool refuse_other_formats(const Source *source, const NameList *listing, Error *err) {
    for (size_t i = 0; i < listing->count; i++) {
        const char *name = listing->names[i];

        if (has_ending(name, ".gguf"))
            return fail(err,
                        "%s has its weights as GGUF (%s), which this version cannot read; use "
                        "the model's safetensors release",
                        source->label.text, name);

        bool is_pickle =
            has_ending(name, ".bin") || has_ending(name, ".pth") || has_ending(name, ".pt");
        if (is_pickle && strcmp(name, "training_args.bin") != 0)
            return fail(err,
                        "%s has its weights as PyTorch pickles (%s), and snug reads only "
                        "safetensors; load it in transformers and call save_pretrained",
                        source->label.text, name);
    }
    return true;
}

/* Without the standard names, any safetensors will do, and those called "model..." come first. */
static bool search_for_shards(Source *source, NameList *shards, Error *err) {
    NameList listing = {0};
    bool done = source->ops->list(source, &listing, err);
    name_list_sort(&listing);

    if (done) done = add_safetensors(&listing, "model", shards, err);
    if (done && shards->count == 0) done = add_safetensors(&listing, "", shards, err);
    if (done && shards->count == 0) done = refuse_other_formats(source, &listing, err);

    name_list_free(&listing);
    return done;
}

/* As in transformers, a single file wins over an index. */
static bool read_headers(ModelFiles *files, Source *source, Error *err) {
    TensorTable *table = &files->table;
    NameList *shards = &table->files;

    if (!read_one(source, SINGLE_NAME, (HeadReader){safetensors_measure, take_single, table}, err))
        return false;
    if (shards->count > 0) return true;

    if (!read_one(source, INDEX_NAME, (HeadReader){measure_index, take_index, files}, err))
        return false;
    if (!files->has_index && !search_for_shards(source, shards, err)) return false;

    HeadReader reader = {safetensors_measure, take_shard, table};
    return source->ops->read_heads(source, shards->names, shards->count, &reader, err);
}

bool model_files_read(ModelFiles *files, Source *source, Error *err) {
    if (!read_one(source, CONFIG_NAME, (HeadReader){measure_config, take_config, files}, err))
        return false;

    if (!files->config) {
        /* A GGUF release has no config, and that is the better thing to tell. */
        if (!search_for_shards(source, &files->table.files, err)) return false;
        return fail(err,
                    "%s has no " CONFIG_NAME "; name a model saved by transformers, with that "
                    "file at its top level",
                    source->label.text);
    }

    if (!read_headers(files, source, err)) return false;
    return tensor_table_finish(&files->table, err) || fail_in(err, "%s", source->label.text);
}

static bool add_names(NameList *list, const char *const *names, size_t count, Error *err) {
    for (size_t i = 0; i < count; i++)
        if (!name_list_add(list, names[i], err)) return false;
    return true;
}

bool model_files_fetch(const ModelFiles *files, Source *source, Progress progress, Error *err) {
    if (!source->ops->fetch) return true;

    const NameList *shards = &files->table.files;
    NameList needed = {0};
    NameList wanted = {0};

    bool done = name_list_add(&needed, CONFIG_NAME, err) &&
                (!files->has_index || name_list_add(&needed, INDEX_NAME, err)) &&
                add_names(&needed, shards->names, shards->count, err) &&
                add_names(&wanted, companion_names, COUNT(companion_names), err) &&
                source->ops->fetch(source, &needed, &wanted, progress, err);

    name_list_free(&needed);
    name_list_free(&wanted);
    return done;
}

void model_files_free(ModelFiles *files) {
    json_decref(files->config);
    tensor_table_free(&files->table);
    *files = (ModelFiles){0};
}
