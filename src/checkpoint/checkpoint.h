/* checkpoint.h: a model's config, and its tensors by name and byte range, wherever they are.
 * Start-up only: it lives on the heap, and is closed once the weights are loaded. */
#ifndef SNUG_CHECKPOINT_CHECKPOINT_H
#define SNUG_CHECKPOINT_CHECKPOINT_H

#include "base/dtype.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"

#define TENSOR_RANK_MAX 6

typedef struct Checkpoint Checkpoint;

typedef struct StoredTensor {
    const char *name;
    const char *dtype_name; /* As the file spells it. */
    DType dtype;
    uint32_t rank;
    uint64_t shape[TENSOR_RANK_MAX];
    uint32_t file;
    uint64_t offset; /* From the start of the file. */
    uint64_t bytes;
} StoredTensor;

/* `model` is a folder or a Hub name (org/name[@revision]). Reads the config and the tensor
 * headers, and no weights. Every header is checked against the size of its file. */
Checkpoint *checkpoint_open(const char *model, Error *err);

/* Whether the model that a config.json describes runs without the tensor of this name. */
typedef bool UnusedTest(const json_t *config, const char *name);

/* Likewise, but a shard that holds only unused tensors may be missing, and is never fetched. */
Checkpoint *checkpoint_open_except(const char *model, UnusedTest *is_unused, Error *err);

void checkpoint_close(Checkpoint *checkpoint);

/* config.json: always an object. */
const json_t *checkpoint_config(const Checkpoint *checkpoint);

/* 0 for a folder that has only its config. */
size_t checkpoint_tensor_count(const Checkpoint *checkpoint);
const StoredTensor *checkpoint_tensor_at(const Checkpoint *checkpoint, size_t index);
size_t checkpoint_tensor_index(const Checkpoint *checkpoint, const StoredTensor *tensor);
const StoredTensor *checkpoint_find(const Checkpoint *checkpoint, const char *name);

/* Every tensor whose header could be read, the unused ones included. */
uint64_t checkpoint_bytes(const Checkpoint *checkpoint);

/* The heap that the tensor table takes while open; the same before and after a download. */
size_t checkpoint_table_bytes(const Checkpoint *checkpoint);

/* Brings the weights and the tokenizer, template and generation files to this disk.
 * Does nothing for a folder. The calls below need it first. */
bool checkpoint_fetch(Checkpoint *checkpoint, Progress progress, Error *err);

/* The folder that holds the files: the one given, or the cache's snapshot. */
const char *checkpoint_folder(const Checkpoint *checkpoint);

/* `bytes` of a tensor's data, from `offset` within it. Allocates nothing. */
bool checkpoint_read(Checkpoint *checkpoint, const StoredTensor *tensor, uint64_t offset,
                     size_t bytes, void *out, Error *err);

#endif
