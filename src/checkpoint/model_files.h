/* model_files.h: which files make up a model, and reading them. */
#ifndef SNUG_CHECKPOINT_MODEL_FILES_H
#define SNUG_CHECKPOINT_MODEL_FILES_H

#include "checkpoint/gguf/choice.h"
#include "checkpoint/tensor_table.h"

/* Zero all but the first three to begin. */
typedef struct ModelFiles {
    UnusedTest *is_unused;
    bool is_gguf; /* Also set by reading, where the source has no other weights. */
    GgufChoice choice;

    json_t *config;
    TensorTable table;
    uint64_t gguf_hash; /* The sum of the hashes of the heads, if there is a download to come. */
    bool has_index;
    NameList needed_shards; /* The rest of the table's files may be missing, and are not fetched. */
} ModelFiles;

/* Reads the config and the tensor headers. Free `files` after a failure too. */
bool model_files_read(ModelFiles *files, Source *source, Error *err);

/* Whether the source has a config and weights, with no needed shard missing or damaged.
 * `like` is the ModelFiles that would read it. */
bool model_files_are_complete(const void *like, Source *source, Error *err);

/* Brings to the source's folder what serving needs, and nothing else. */
bool model_files_fetch(const ModelFiles *files, Source *source, Progress progress, Error *err);

/* For a download that is not what was planned for. Always false. */
bool model_files_refuse_changed(const Source *source, Error *err);

void model_files_free(ModelFiles *files);

#endif
