/* safetensors.h: the format, as bytes in memory. Messages leave the file's name to the caller. */
#ifndef SNUG_CHECKPOINT_SAFETENSORS_H
#define SNUG_CHECKPOINT_SAFETENSORS_H

#include "checkpoint/source.h"
#include "checkpoint/tensor_table.h"

/* How long a file's head is, as far as its `start` tells. */
size_t safetensors_measure(Text start);

/* Adds the tensors of file number `file`, once they are seen to fill its `size` exactly. */
bool safetensors_parse(Text head, uint64_t size, uint32_t file, TensorTable *table, Error *err);

/* The shards that model.safetensors.index.json names: sorted, and each once. */
typedef struct ShardIndex {
    NameList all;
    NameList needed; /* Said to hold a tensor that is not unused. */
} ShardIndex;

/* Nothing else in an index is believed, as the shards' own headers say it better.
 * Free both lists, after a failure too. */
bool safetensors_parse_index(Text index, UnusedTest *is_unused, const json_t *config,
                             ShardIndex *shards, Error *err);

#endif
