#include "checkpoint/gguf/files.h"

#include "checkpoint/gguf/architecture.h"

/* What the files say, in GGUF's own terms. */
typedef struct Contents {
    json_t *metadata; /* The first file's. The others only say which part they are. */
    TensorTable stored;
    uint64_t *hash; /* NULL where the files are already there. */
} Contents;

static bool check_part(const json_t *metadata, size_t index, size_t count, Error *err) {
    json_int_t number = json_integer_value(json_member(metadata, "split.no"));
    json_int_t total = json_integer_value(json_member(metadata, "split.count"));
    if (total == 0) total = 1;

    if (number == (json_int_t)index && total == (json_int_t)count) return true;
    return fail(err,
                "it is part %lld of %lld, and is not named so; give the parts back the names that "
                "end like -00001-of-00003.gguf",
                (long long)((uint64_t)number + 1), (long long)total);
}

static bool take_head(void *context, const FileHead *head, Error *err) {
    Contents *contents = context;
    size_t count = contents->stored.files.count;

    if (!head->exists)
        return fail(err, count > 1 ? "this part is missing; download or copy all of them"
                                   : "there is no such file; check the name");

    json_t *metadata = json_object();
    bool done = gguf_parse(head, metadata, &contents->stored, err) &&
                check_part(metadata, head->index, count, err);

    if (contents->hash) *contents->hash += gguf_head_hash(head);
    if (head->index == 0) contents->metadata = json_incref(metadata);
    json_decref(metadata);
    return done;
}

static bool add_all(NameList *list, const NameList *more, Error *err) {
    for (size_t i = 0; i < more->count; i++)
        if (!name_list_add(list, more->names[i], err)) return false;
    return true;
}

static bool translate(ModelFiles *files, Contents *contents, Error *err) {
    const Architecture *architecture = gguf_architecture(contents->metadata, err);
    if (!architecture || !tensor_table_finish(&contents->stored, err)) return false;

    files->config = gguf_config(architecture, contents->metadata, &contents->stored, err);
    return files->config &&
           gguf_name_tensors(architecture, files->config, &contents->stored, &files->table, err) &&
           tensor_table_finish(&files->table, err);
}

/* Those that the table names. */
static bool read_files(ModelFiles *files, Source *source, Error *err) {
    const NameList *names = &files->table.files;
    CHECK(names->count > 0);

    Contents contents = {.hash = source->ops->fetch ? &files->gguf_hash : NULL};
    HeadReader reader = {gguf_measure, take_head, &contents};

    bool done = add_all(&contents.stored.files, names, err) &&
                source->ops->read_heads(source, names->names, names->count, &reader, err) &&
                (translate(files, &contents, err) ||
                 fail_in(err, "%s/%s", source->label.text, names->names[0]));

    json_decref(contents.metadata);
    tensor_table_free(&contents.stored);
    return done;
}

bool gguf_files_read(ModelFiles *files, Source *source, Error *err) {
    return gguf_choose(source, &files->choice, &files->table.files, err) &&
           read_files(files, source, err);
}

static bool take_arrival(void *context, const FileHead *head, Error *err) {
    uint64_t *hash = context;
    *hash += gguf_head_hash(head);

    json_t *metadata = json_object();
    bool done = gguf_parse(head, metadata, NULL, err);
    json_decref(metadata);
    return done;
}

/* A mirror that names no commit can change between the reading of headers and the download.
 * Hashes are compared, as the plan has no room for a second table. */
static bool check_arrivals(const ModelFiles *files, const Source *source, Error *err) {
    const NameList *names = &files->table.files;
    uint64_t hash = 0;
    HeadReader reader = {gguf_measure, take_arrival, &hash};

    for (size_t i = 0; i < names->count; i++)
        if (!source_read_local(source, names->names[i], i, &reader, err)) return false;
    return hash == files->gguf_hash || model_files_refuse_changed(source, err);
}

bool gguf_files_fetch(const ModelFiles *files, Source *source, Progress progress, Error *err) {
    return source->ops->fetch(source, &files->table.files, &(NameList){0}, progress, err) &&
           check_arrivals(files, source, err);
}
