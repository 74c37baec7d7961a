#include "checkpoint/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os.h"
#include "checkpoint/model_files.h"

struct Checkpoint {
    Source *source;
    ModelFiles files;
};

static bool refuse_file(const char *model, Error *err) {
    const char *ending = strrchr(model, '.');
    if (ending && strcasecmp(ending, ".gguf") == 0)
        return fail(err,
                    "%s is a GGUF file, which this version cannot read; use the model's "
                    "safetensors release",
                    model);

    Path folder;
    if (!path_format(&folder, err, "%s", model)) return false;
    return fail(err, "%s is a file; name the folder that holds the whole model, such as %s", model,
                dirname(folder.text));
}

static Source *open_source(const char *model, Error *err) {
    struct stat status;

    if (stat(model, &status) == 0) {
        if (S_ISDIR(status.st_mode)) return folder_source_open(model, err);
        refuse_file(model, err);
    } else if (errno == ENOENT || errno == ENOTDIR) {
        error_set(err, ERROR_FAILED,
                  "the folder '%s' does not exist; check the path, or name a "
                  "model on the Hub as org/name",
                  model);
    } else {
        error_set(err, ERROR_FAILED, "cannot open %.500s: %s", model, strerror(errno));
    }
    return NULL;
}

/* Leaves only the table and the config on the heap, as the plan counts no more. */
static void rest(Source *source) {
    if (source->ops->rest) source->ops->rest(source);
    os_heap_trim();
}

Checkpoint *checkpoint_open(const char *model, Error *err) {
    Checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    if (!checkpoint) {
        error_set(err, ERROR_NO_ROOM, "no memory is left to open %s", model);
        return NULL;
    }

    checkpoint->source = open_source(model, err);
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

size_t checkpoint_tensor_count(const Checkpoint *checkpoint) {
    return checkpoint->files.table.count;
}

const StoredTensor *checkpoint_tensor_at(const Checkpoint *checkpoint, size_t index) {
    CHECK(index < checkpoint->files.table.count);
    return &checkpoint->files.table.tensors[index];
}

const StoredTensor *checkpoint_find(const Checkpoint *checkpoint, const char *name) {
    return tensor_table_find(&checkpoint->files.table, name);
}

uint64_t checkpoint_bytes(const Checkpoint *checkpoint) {
    return checkpoint->files.table.data_bytes;
}

size_t checkpoint_table_bytes(const Checkpoint *checkpoint) {
    return tensor_table_heap_bytes(&checkpoint->files.table);
}

bool checkpoint_fetch(Checkpoint *checkpoint, Progress progress, Error *err) {
    bool done = model_files_fetch(&checkpoint->files, checkpoint->source, progress, err);
    rest(checkpoint->source);
    return done;
}

const char *checkpoint_folder(const Checkpoint *checkpoint) {
    return checkpoint->source->folder.text;
}

/* Opening costs little beside a read of weights, and so hundreds of shards hold no descriptors. */
bool checkpoint_read(Checkpoint *checkpoint, const StoredTensor *tensor, uint64_t offset,
                     size_t bytes, void *out, Error *err) {
    CHECK(offset <= tensor->bytes && bytes <= tensor->bytes - offset);

    Path path;
    const char *file = checkpoint->files.table.files.names[tensor->file];
    if (!path_format(&path, err, "%s/%s", checkpoint_folder(checkpoint), file)) return false;

    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return fail(err, "cannot open %s: %s", path.text, strerror(errno));

    bool done = file_read_at(descriptor, path.text, tensor->offset + offset, bytes, out, err);
    close(descriptor);
    return done;
}
