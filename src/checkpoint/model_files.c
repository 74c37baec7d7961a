#include "checkpoint/model_files.h"

#include <stdlib.h>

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

/* These are asked for together, as each round trip to the Hub counts. */
enum {
    CONFIG_FILE,
    SINGLE_FILE,
    INDEX_FILE
};
static const char *const standard_names[] = {CONFIG_NAME, SINGLE_NAME, INDEX_NAME};

typedef struct Survey {
    ModelFiles *files;
    NameList indexed_shards;
} Survey;

static size_t measure_shard(const FileHead *start) {
    return safetensors_measure(start->bytes);
}

/* One byte over a limit shows that a file is over it. */
static size_t measure_standard(const FileHead *start) {
    if (start->index == SINGLE_FILE) return measure_shard(start);
    return (start->index == CONFIG_FILE ? CONFIG_BYTES_MAX : INDEX_BYTES_MAX) + 1;
}

static bool check_length(const FileHead *head, size_t bytes_max, Error *err) {
    if (head->bytes.length <= bytes_max) return true;
    return fail(err, "it is over %s; is it the right file?", size_text(bytes_max).text);
}

static bool take_config(ModelFiles *files, const FileHead *head, Error *err) {
    if (!check_length(head, CONFIG_BYTES_MAX, err)) return false;

    files->config = json_parse(head->bytes, NULL, err);
    if (!files->config) return fail(err, "%s; mend it, or download it again", err->message);
    if (json_is_object(files->config)) return true;

    return fail(err, "it holds %s, not an object; mend it, or download it again",
                json_kind(files->config));
}

static bool take_standard(void *context, const FileHead *head, Error *err) {
    Survey *survey = context;
    TensorTable *table = &survey->files->table;
    if (!head->exists) return true;

    if (head->index == CONFIG_FILE) return take_config(survey->files, head, err);
    if (head->index == INDEX_FILE)
        return check_length(head, INDEX_BYTES_MAX, err) &&
               safetensors_parse_index(head->bytes, &survey->indexed_shards, err);

    return name_list_add(&table->files, head->name, err) &&
           safetensors_parse(head->bytes, head->size, 0, table, err);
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

/* An interrupted download often lacks its index, but "-of-00004" still tells what to expect. */
static bool check_shard_count(const Source *source, const NameList *shards, Error *err) {
    const char *mark = strstr(shards->names[0], "-of-");
    unsigned long expected = mark ? strtoul(mark + strlen("-of-"), NULL, 10) : 0;
    if (shards->count >= expected) return true;

    return fail(err,
                "%s has only %zu of its %lu shards, and no " INDEX_NAME
                "; download or copy the whole model again",
                source->label.text, shards->count, expected);
}

/* Without the standard names, any safetensors will do, and those called "model..." come first. */
static bool search_for_shards(Source *source, NameList *shards, Error *err) {
    NameList listing = {0};
    bool done = source->ops->list(source, &listing, err);
    name_list_sort(&listing);

    if (done) done = add_safetensors(&listing, "model", shards, err);
    if (done && shards->count == 0) done = add_safetensors(&listing, "", shards, err);
    if (done)
        done = shards->count > 0 ? check_shard_count(source, shards, err)
                                 : refuse_other_formats(source, &listing, err);

    name_list_free(&listing);
    return done;
}

static bool add_names(NameList *list, const char *const *names, size_t count, Error *err) {
    for (size_t i = 0; i < count; i++)
        if (!name_list_add(list, names[i], err)) return false;
    return true;
}

static bool read_shards(ModelFiles *files, Source *source, const NameList *indexed, Error *err) {
    NameList *shards = &files->table.files;
    if (shards->count > 0) return true; /* As in transformers, a single file wins over an index. */

    files->has_index = indexed->count > 0;
    bool found = files->has_index ? add_names(shards, indexed->names, indexed->count, err)
                                  : search_for_shards(source, shards, err);

    HeadReader reader = {measure_shard, take_shard, &files->table};
    return found && source->ops->read_heads(source, shards->names, shards->count, &reader, err);
}

static bool refuse_without_config(ModelFiles *files, Source *source, Error *err) {
    /* A GGUF release has no config, and that is the better thing to tell. */
    if (!search_for_shards(source, &files->table.files, err)) return false;

    return fail(err,
                "%s has no " CONFIG_NAME "; name a model saved by transformers, with that "
                "file at its top level",
                source->label.text);
}

bool model_files_read(ModelFiles *files, Source *source, Error *err) {
    Survey survey = {.files = files};
    HeadReader reader = {measure_standard, take_standard, &survey};

    bool done =
        source->ops->read_heads(source, standard_names, COUNT(standard_names), &reader, err) &&
        (files->config || refuse_without_config(files, source, err)) &&
        read_shards(files, source, &survey.indexed_shards, err) &&
        (tensor_table_finish(&files->table, err) || fail_in(err, "%s", source->label.text));

    name_list_free(&survey.indexed_shards);
    return done;
}

static bool require_weights(const ModelFiles *files, const Source *source, Error *err) {
    if (files->table.count > 0) return true;

    return fail(err,
                "%s has no weights in " SINGLE_NAME " or " INDEX_NAME
                "; use a safetensors release of the model",
                source->label.text);
}

bool model_files_are_complete(Source *source, Error *err) {
    ModelFiles files = {0};
    bool is_complete =
        model_files_read(&files, source, err) && require_weights(&files, source, err);

    model_files_free(&files);
    return is_complete;
}

typedef struct Comparison {
    const TensorTable *planned;
    size_t same_count;
} Comparison;

static bool compare_shard(void *context, const FileHead *head, Error *err) {
    Comparison *comparison = context;
    TensorTable arrived = {0};
    bool done = take_shard(&arrived, head, err);

    for (size_t i = 0; i < arrived.count; i++)
        comparison->same_count += tensor_table_holds(comparison->planned, &arrived.tensors[i]);

    tensor_table_free(&arrived);
    return done;
}

/* A mirror that names no commit can change between the reading of headers and the download. */
static bool check_arrivals(const TensorTable *planned, const Source *source, Error *err) {
    Comparison comparison = {.planned = planned};
    HeadReader reader = {measure_shard, compare_shard, &comparison};

    for (size_t i = 0; i < planned->files.count; i++)
        if (!source_read_local(source, planned->files.names[i], i, &reader, err)) return false;
    if (comparison.same_count == planned->count) return true;

    return fail(err,
                "%s changed on the server; try again, and if this stays, delete its "
                "models--* folder from the cache (see %s)",
                source->label.text, source->folder.text);
}

bool model_files_fetch(const ModelFiles *files, Source *source, Progress progress, Error *err) {
    if (!source->ops->fetch) return true;
    if (!require_weights(files, source, err)) return false;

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
    return done && check_arrivals(&files->table, source, err);
}

void model_files_free(ModelFiles *files) {
    json_decref(files->config);
    tensor_table_free(&files->table);
    *files = (ModelFiles){0};
}
