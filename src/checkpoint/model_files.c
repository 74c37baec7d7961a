#include "checkpoint/model_files.h"

#include <stdlib.h>

#include "checkpoint/gguf/files.h"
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
    Text index; /* A copy: what it needs depends on the config, which may arrive after it. */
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

static bool keep_index(Survey *survey, const FileHead *head, Error *err) {
    if (!check_length(head, INDEX_BYTES_MAX, err)) return false;

    char *copy = malloc(head->bytes.length + 1);
    if (!copy) return fail_as(err, ERROR_NO_ROOM, "no memory is left to read it");

    if (head->bytes.length > 0) memcpy(copy, head->bytes.data, head->bytes.length);
    survey->index = (Text){copy, head->bytes.length};
    return true;
}

static bool take_standard(void *context, const FileHead *head, Error *err) {
    Survey *survey = context;
    TensorTable *table = &survey->files->table;
    if (!head->exists) return true;

    if (head->index == CONFIG_FILE) return take_config(survey->files, head, err);
    if (head->index == INDEX_FILE) return keep_index(survey, head, err);

    return name_list_add(&table->files, head->name, err) &&
           safetensors_parse(head->bytes, head->size, 0, table, err);
}

static bool add_shard(TensorTable *table, const FileHead *head, Error *err) {
    if (!head->exists)
        return fail(err, "this shard is missing; download or copy the whole model again");
    return safetensors_parse(head->bytes, head->size, (uint32_t)head->index, table, err);
}

static bool take_shard(void *context, const FileHead *head, Error *err) {
    ModelFiles *files = context;
    bool is_needed = name_list_has(&files->needed_shards, head->name);
    if (!head->exists && !is_needed) return true;

    size_t first = files->table.count;
    if (!add_shard(&files->table, head, err)) return false;
    if (is_needed) return true;

    /* The header has the last word, should the index be out of date. */
    for (size_t i = first; i < files->table.count; i++)
        if (!files->is_unused(files->config, files->table.tensors[i].name))
            return name_list_add(&files->needed_shards, head->name, err);
    return true;
}

static bool has_ending(const char *name, const char *ending) {
    size_t skipped = sub_sat(strlen(name), strlen(ending));
    return strcmp(name + skipped, ending) == 0;
}

static bool add_safetensors(const NameList *listing, const char *start, NameList *shards,
                            Error *err) {
    for (size_t i = 0; i < listing->count; i++) {
        const char *name = listing->names[i];
        if (strchr(name, '/') || !text_starts_with(text_of(name), text_of(start))) continue;
        if (has_ending(name, ".safetensors") && !name_list_add(shards, name, err)) return false;
    }
    return true;
}

static bool lists_gguf(const NameList *listing) {
    for (size_t i = 0; i < listing->count; i++)
        if (gguf_has_ending(listing->names[i])) return true;
    return false;
}

static bool refuse_pickles(const Source *source, const NameList *listing, Error *err) {
    for (size_t i = 0; i < listing->count; i++) {
        const char *name = listing->names[i];

        bool is_pickle =
            has_ending(name, ".bin") || has_ending(name, ".pth") || has_ending(name, ".pt");
        if (is_pickle && !strchr(name, '/') && strcmp(name, "training_args.bin") != 0)
            return fail(err,
                        "%s has its weights as PyTorch pickles (%s), and snug reads only "
                        "safetensors and GGUF; load it in transformers and call save_pretrained",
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
static bool search_for_shards(ModelFiles *files, Source *source, Error *err) {
    NameList *shards = &files->table.files;
    NameList listing = {0};
    bool done = source->ops->list(source, &listing, err);
    name_list_sort(&listing);

    if (done) done = add_safetensors(&listing, "model", shards, err);
    if (done && shards->count == 0) done = add_safetensors(&listing, "", shards, err);

    files->is_gguf = shards->count == 0 && lists_gguf(&listing);
    if (done && !files->is_gguf)
        done = shards->count > 0 ? check_shard_count(source, shards, err)
                                 : refuse_pickles(source, &listing, err);

    name_list_free(&listing);
    return done;
}

static bool add_names(NameList *list, const char *const *names, size_t count, Error *err) {
    for (size_t i = 0; i < count; i++)
        if (!name_list_add(list, names[i], err)) return false;
    return true;
}

static bool read_index(ModelFiles *files, const Source *source, Text index, Error *err) {
    ShardIndex shards = {0};
    bool done = safetensors_parse_index(index, files->is_unused, files->config, &shards, err);

    files->has_index = true;
    files->table.files = shards.all;
    files->needed_shards = shards.needed;
    return done || fail_in(err, "%s/" INDEX_NAME, source->label.text);
}

/* As in transformers, a single file wins over an index. */
static bool list_shards(ModelFiles *files, Source *source, Text index, Error *err) {
    NameList *shards = &files->table.files;
    bool is_single = shards->count > 0;
    if (!is_single && index.data) return read_index(files, source, index, err);

    /* Only an index can tell what a missing shard held, so without one all are needed. */
    return (is_single || search_for_shards(files, source, err)) &&
           add_names(&files->needed_shards, shards->names, shards->count, err);
}

static bool read_shards(ModelFiles *files, Source *source, Error *err) {
    const NameList *shards = &files->table.files;
    HeadReader reader = {measure_shard, take_shard, files};

    return source->ops->read_heads(source, shards->names, shards->count, &reader, err);
}

/* Only a GGUF release needs none. */
static bool do_without_config(ModelFiles *files, Source *source, Error *err) {
    if (!search_for_shards(files, source, err)) return false;
    if (files->is_gguf) return true;

    return fail(err,
                "%s has no " CONFIG_NAME "; name a model saved by transformers, with that "
                "file at its top level",
                source->label.text);
}

/* Stops early, and sets `is_gguf`, if that is the format of the only weights. */
static bool read_safetensors(ModelFiles *files, Source *source, Error *err) {
    Survey survey = {.files = files};
    HeadReader reader = {measure_standard, take_standard, &survey};

    bool done =
        source->ops->read_heads(source, standard_names, COUNT(standard_names), &reader, err) &&
        (files->config || do_without_config(files, source, err));

    bool has_read_single = files->table.files.count > 0;
    done = done && (files->is_gguf || list_shards(files, source, survey.index, err));
    file_free(survey.index);
    if (files->is_gguf) return done;

    return done && (has_read_single || read_shards(files, source, err)) &&
           (tensor_table_finish(&files->table, err) || fail_in(err, "%s", source->label.text));
}

bool model_files_read(ModelFiles *files, Source *source, Error *err) {
    if (!files->is_gguf && !read_safetensors(files, source, err)) return false;
    if (!files->is_gguf) return true;

    /* Some releases have a config.json too, but the file has the last word. */
    json_decref(files->config);
    files->config = NULL;
    return gguf_files_read(files, source, err);
}

static bool require_weights(const ModelFiles *files, const Source *source, Error *err) {
    if (files->table.count > 0) return true;

    return fail(err,
                "%s has no weights in " SINGLE_NAME " or " INDEX_NAME
                "; use a safetensors or GGUF release of the model",
                source->label.text);
}

bool model_files_are_complete(const void *like, Source *source, Error *err) {
    const ModelFiles *asked = like;
    ModelFiles files = {asked->is_unused, asked->is_gguf, .choice = asked->choice};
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
    bool done = add_shard(&arrived, head, err);

    for (size_t i = 0; i < arrived.count; i++)
        comparison->same_count += tensor_table_holds(comparison->planned, &arrived.tensors[i]);

    tensor_table_free(&arrived);
    return done;
}

static size_t count_in_file(const TensorTable *table, size_t file) {
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) count += table->tensors[i].file == file;
    return count;
}

/* A mirror that names no commit can change between the reading of headers and the download. */
static bool check_arrivals(const ModelFiles *files, const Source *source, Error *err) {
    const TensorTable *planned = &files->table;
    Comparison comparison = {.planned = planned};
    HeadReader reader = {measure_shard, compare_shard, &comparison};
    size_t expected_count = 0;

    for (size_t i = 0; i < planned->files.count; i++) {
        const char *name = planned->files.names[i];
        if (!name_list_has(&files->needed_shards, name)) continue;

        expected_count += count_in_file(planned, i);
        if (!source_read_local(source, name, i, &reader, err)) return false;
    }
    return comparison.same_count == expected_count || model_files_refuse_changed(source, err);
}

bool model_files_refuse_changed(const Source *source, Error *err) {
    return fail(err,
                "%s changed on the server; try again, and if this stays, delete its "
                "models--* folder from the cache (see %s)",
                source->label.text, source->folder.text);
}

bool model_files_fetch(const ModelFiles *files, Source *source, Progress progress, Error *err) {
    if (!source->ops->fetch) return true;
    if (files->is_gguf) return gguf_files_fetch(files, source, progress, err);
    if (!require_weights(files, source, err)) return false;

    const NameList *shards = &files->needed_shards;
    NameList needed = {0};
    NameList wanted = {0};

    bool done = name_list_add(&needed, CONFIG_NAME, err) &&
                (!files->has_index || name_list_add(&needed, INDEX_NAME, err)) &&
                add_names(&needed, shards->names, shards->count, err) &&
                add_names(&wanted, companion_names, COUNT(companion_names), err) &&
                source->ops->fetch(source, &needed, &wanted, progress, err);

    name_list_free(&needed);
    name_list_free(&wanted);
    return done && check_arrivals(files, source, err);
}

void model_files_free(ModelFiles *files) {
    json_decref(files->config);
    tensor_table_free(&files->table);
    name_list_free(&files->needed_shards);
    *files = (ModelFiles){0};
}
