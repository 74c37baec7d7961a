/* checkpoint.h: a model's config, and its tensors by name and byte range, wherever they are.
 * Start-up only: it lives on the heap, and is closed once the weights are loaded. */
#ifndef SNUG_CHECKPOINT_CHECKPOINT_H
#define SNUG_CHECKPOINT_CHECKPOINT_H

#include "base/blocks.h"
#include "base/dtype.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"

#define TENSOR_RANK_MAX 6

typedef struct Checkpoint Checkpoint;

/* Llama 3's RoPE scaling as GGUF has it: what each frequency is divided by. */
#define ROPE_DIVISORS_NAME "rope_divisors"

/* After the name of a joined tensor, those of its parts. */
#define KEYS_PART ".keys_part"
#define VALUES_PART ".values_part"

/* How a file's bytes differ from the tensor that transformers has. Reading undoes it. */
typedef enum StoredView {
    VIEW_AS_IS,
    VIEW_PAIRED, /* The two halves of each `head_rows` rows are interleaved. */
    VIEW_PLUS_ONE,
    VIEW_NEGATED_EXPONENT,
    VIEW_JOINED, /* It has no bytes of its own, and is made from two other tensors. */
} StoredView;

typedef struct StoredTensor {
    const char *name;
    const char *dtype_name; /* As the file spells it. */
    DType dtype;
    uint32_t rank;
    uint64_t shape[TENSOR_RANK_MAX];
    uint32_t file;
    uint8_t block; /* A BlockType. */
    uint8_t view;  /* A StoredView. */
    uint16_t head_rows;
    uint64_t offset; /* From the start of the file. */
    uint64_t bytes;
} StoredTensor;

/* For a tensor of floats or of blocks, and a whole number of its rows. */
static inline uint64_t stored_bytes_of(const StoredTensor *tensor, uint64_t elements) {
    if (tensor->block != BLOCK_NONE) return block_row_bytes(tensor->block, elements);
    return elements * dtype_bytes(tensor->dtype);
}

/* `model` is a GGUF file, a folder[:tag] or a Hub name (org/name[:tag][@revision]), where a tag
 * picks a GGUF file. Reads the config and the tensor headers, and no weights. Every header is
 * checked against the size of its file. */
Checkpoint *checkpoint_open(const char *model, Error *err);

/* Whether the model that a config.json describes runs without the tensor of this name. */
typedef bool UnusedTest(const json_t *config, const char *name);

/* Likewise, but a shard that holds only unused tensors may be missing, and is never fetched. */
Checkpoint *checkpoint_open_except(const char *model, UnusedTest *is_unused, Error *err);

void checkpoint_close(Checkpoint *checkpoint);

/* config.json, or a GGUF file's metadata in that form: always an object. */
const json_t *checkpoint_config(const Checkpoint *checkpoint);

/* Where that came from, for messages. */
const char *checkpoint_config_name(const Checkpoint *checkpoint);

/* The GGUF file in the folder that has the tokenizer and the template, or NULL for safetensors. */
const char *checkpoint_gguf_name(const Checkpoint *checkpoint);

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

/* Runs of a tensor's data at even distances, such as some columns of each row. */
typedef struct StoredLines {
    uint64_t offset;
    size_t count;
    size_t bytes; /* Of each. */
    size_t stride;
    size_t out_stride;
} StoredLines;

/* Nothing between them is read. */
bool checkpoint_read_lines(Checkpoint *checkpoint, const StoredTensor *tensor, StoredLines lines,
                           void *out, Error *err);

#endif
