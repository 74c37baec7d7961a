#include "checkpoint/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/gguf_reader.h"
#include "base/os.h"
#include "checkpoint/gguf/views.h"
#include "checkpoint/hub/hub.h"
#include "checkpoint/internal.h"

/* The "org/name" in the address of a model's page, or nothing. */
static Text name_in_address(const char *model) {
    const char *host = strstr(model, "huggingface.co/");
    if (!host) host = strstr(model, "hf.co/");
    if (!host) return text_of("");

    const char *owner = strchr(host, '/') + 1;
    const char *name = strchr(owner, '/');
    return (Text){owner, name ? (size_t)(name + 1 - owner) + strcspn(name + 1, "/?#") : 0};
}

/* Says why `model` is not a folder that can be opened. */
static bool refuse_path(const char *model, Error *err) {
    Text text = text_of(model);
    if (text_ends_with(text, text_of(".yaml")) || text_ends_with(text, text_of(".yml")))
        return fail(err, "%.500s is no model; pass a config file with --config", model);

    if (access(model, F_OK) == 0) {
        Path copy;
        return path_format(&copy, err, "%s", model) &&
               fail(err, "%s is a file; name the folder that holds the whole model, such as %s",
                    model, dirname(copy.text));
    }

    if (errno != ENOENT && errno != ENOTDIR)
        return fail(err, "cannot open %.500s: %s", model, strerror(errno));

    Text name = name_in_address(model);
    if (name.length > 0)
        return fail(err, "name the model as %.*s, not by its address", (int)name.length, name.data);
    if (model[0] == '~')
        return fail(err, "'%.500s' does not exist, as the shell left its ~ alone; write $HOME",
                    model);
    return fail(err,
                "the %s '%.500s' does not exist; check the path, or name a model on the "
                "Hub as org/name",
                gguf_has_ending(model) ? "file" : "folder", model);
}

static bool choose(ModelFiles *files, const char *text, bool is_file, Error *err) {
    GgufChoice *choice = &files->choice;
    if (strlen(text) >= sizeof choice->text || !source_name_is_safe(text))
        return fail(err, "'%.300s' cannot pick a GGUF file; give a tag such as Q4_K_M", text);

    snprintf(choice->text, sizeof choice->text, "%s", text);
    choice->is_file = is_file;
    files->is_gguf = true;
    return true;
}

static Source *open_file(const char *path, ModelFiles *files, Error *err) {
    Path copy;
    const char *slash = strrchr(path, '/');
    if (!choose(files, slash ? slash + 1 : path, true, err) || !path_format(&copy, err, "%s", path))
        return NULL;
    return folder_source_open(dirname(copy.text), err);
}

static Source *open_hub(const char *model, ModelFiles *files, Error *err) {
    HubName name;
    if (!hub_name_parse(model, &name, err)) return NULL;
    if (strchr(model, ':') && !choose(files, name.tag, gguf_has_ending(name.tag), err)) return NULL;

    return hub_source_open(model, (CompleteCheck){model_files_are_complete, files}, err);
}

/* What is on the disk wins over a Hub name of the same spelling. */
static Source *open_source(const char *model, ModelFiles *files, Error *err) {
    if (folder_exists(model)) return folder_source_open(model, err);

    /* Ollama's files have no ending. */
    if (file_is_gguf(model) || (file_exists(model) && gguf_has_ending(model)))
        return open_file(model, files, err);

    Path folder;
    const char *colon = strrchr(model, ':');
    if (colon && path_format(&folder, err, "%.*s", (int)(colon - model), model) &&
        folder_exists(folder.text))
        return choose(files, colon + 1, gguf_has_ending(colon + 1), err)
                   ? folder_source_open(folder.text, err)
                   : NULL;

    if (hub_name_matches(model) && !file_exists(model) && (colon || !gguf_has_ending(model)))
        return open_hub(model, files, err);

    refuse_path(model, err);
    return NULL;
}

/* Leaves only the table and the config on the heap, as the plan counts no more. */
static void rest(Source *source) {
    if (source->ops->rest) source->ops->rest(source);
    os_heap_trim();
}

static bool nothing_is_unused(const json_t *config, const char *name) {
    (void)config;
    (void)name;
    return false;
}

Checkpoint *checkpoint_open(const char *model, Error *err) {
    return checkpoint_open_except(model, nothing_is_unused, err);
}

Checkpoint *checkpoint_open_except(const char *model, UnusedTest *is_unused, Error *err) {
    Checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    if (!checkpoint) {
        error_set(err, ERROR_NO_ROOM, "no memory is left to open %s", model);
        return NULL;
    }

    checkpoint->files.is_unused = is_unused;
    checkpoint->source = open_source(model, &checkpoint->files, err);
    if (!checkpoint->source || !model_files_read(&checkpoint->files, checkpoint->source, err)) {
        checkpoint_close(checkpoint);
        return NULL;
    }

    rest(checkpoint->source);
    return checkpoint;
}

void checkpoint_close(Checkpoint *checkpoint) {
    if (!checkpoint) return;

    if (checkpoint->source) checkpoint->source->ops->close(checkpoint->source);
    model_files_free(&checkpoint->files);
    free(checkpoint);
}

const json_t *checkpoint_config(const Checkpoint *checkpoint) {
    return checkpoint->files.config;
}

const char *checkpoint_config_name(const Checkpoint *checkpoint) {
    return checkpoint->files.is_gguf ? "its metadata" : "config.json";
}

const char *checkpoint_gguf_name(const Checkpoint *checkpoint) {
    return checkpoint->files.is_gguf ? checkpoint->files.table.files.names[0] : NULL;
}

size_t checkpoint_tensor_count(const Checkpoint *checkpoint) {
    return checkpoint->files.table.count;
}

const StoredTensor *checkpoint_tensor_at(const Checkpoint *checkpoint, size_t index) {
    CHECK(index < checkpoint->files.table.count);
    return &checkpoint->files.table.tensors[index];
}

size_t checkpoint_tensor_index(const Checkpoint *checkpoint, const StoredTensor *tensor) {
    size_t index = (size_t)(tensor - checkpoint->files.table.tensors);
    CHECK(index < checkpoint->files.table.count);
    return index;
}

const StoredTensor *checkpoint_find(const Checkpoint *checkpoint, const char *name) {
    return tensor_table_find(&checkpoint->files.table, name);
}

uint64_t checkpoint_bytes(const Checkpoint *checkpoint) {
    return checkpoint->files.table.data_bytes;
}

size_t checkpoint_table_bytes(const Checkpoint *checkpoint) {
    return tensor_table_heap_bytes(&checkpoint->files.table) +
           name_list_heap_bytes(&checkpoint->files.needed_shards);
}

bool checkpoint_fetch(Checkpoint *checkpoint, Progress progress, Error *err) {
    bool done = model_files_fetch(&checkpoint->files, checkpoint->source, progress, err);
    rest(checkpoint->source);
    return done;
}

const char *checkpoint_folder(const Checkpoint *checkpoint) {
    CHECK(checkpoint->source);
    return checkpoint->source->folder.text;
}

bool checkpoint_read(Checkpoint *checkpoint, const StoredTensor *tensor, uint64_t offset,
                     size_t bytes, void *out, Error *err) {
    return checkpoint_read_lines(checkpoint, tensor, (StoredLines){offset, 1, bytes, bytes, bytes},
                                 out, err);
}

static bool read_carried(Carrier carrier, const StoredTensor *tensor, StoredLines lines,
                         uint8_t *out, Error *err) {
    for (size_t i = 0; i < lines.count; i++)
        if (!carrier.read(carrier.context, tensor, lines.offset + i * lines.stride, lines.bytes,
                          out + i * lines.out_stride, err))
            return false;
    return true;
}

/* Opening costs little beside a read of weights, and so hundreds of shards hold no descriptors. */
bool checkpoint_read_lines(Checkpoint *checkpoint, const StoredTensor *tensor, StoredLines lines,
                           void *out, Error *err) {
    size_t extent = (lines.count - 1) * lines.stride + lines.bytes;
    CHECK(lines.count > 0 && lines.offset <= tensor->bytes &&
          extent <= tensor->bytes - lines.offset);

    if (lines.bytes == lines.stride && lines.bytes == lines.out_stride)
        lines = (StoredLines){lines.offset, 1, extent, extent, extent};

    if (!checkpoint->source) return read_carried(checkpoint->carrier, tensor, lines, out, err);

    if (tensor->view == VIEW_JOINED) {
        CHECK(lines.count == 1);
        return view_read_joined(checkpoint, tensor, lines.offset, lines.bytes, out, err);
    }

    Path path;
    const char *file = checkpoint->files.table.files.names[tensor->file];
    if (!path_format(&path, err, "%s/%s", checkpoint_folder(checkpoint), file)) return false;

    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return fail(err, "cannot open %s: %s", path.text, strerror(errno));

    bool done = true;
    for (size_t i = 0; done && i < lines.count; i++)
        done = view_read(descriptor, path.text, tensor, lines.offset + i * lines.stride,
                         lines.bytes, (uint8_t *)out + i * lines.out_stride, err);
    close(descriptor);
    return done;
}
