/* tensor_table.h: the tensors of a checkpoint and the files they lie in, whatever the format. */
#ifndef SNUG_CHECKPOINT_TENSOR_TABLE_H
#define SNUG_CHECKPOINT_TENSOR_TABLE_H

#include "checkpoint/checkpoint.h"
#include "checkpoint/name_list.h"

/* Zero it to begin. */
typedef struct TensorTable {
    NameList files; /* StoredTensor.file counts in these. */
    NameList names; /* Of the tensors, in the order they were added. */
    StoredTensor *tensors;
    size_t count;
    size_t capacity;
    uint64_t data_bytes;
} TensorTable;

/* Copies the tensor and its name. Its `dtype_name` must outlive the table. */
bool tensor_table_add(TensorTable *table, const StoredTensor *tensor, Error *err);

/* Sorts by name, so that the order in which files arrived leaves no trace, and refuses
 * duplicates. Call it once, after the last tensor and before the first search. */
bool tensor_table_finish(TensorTable *table, Error *err);

const StoredTensor *tensor_table_find(const TensorTable *table, const char *name);

/* Whether it has a tensor of this name, type and shape, in this place. */
bool tensor_table_holds(const TensorTable *table, const StoredTensor *tensor);

size_t tensor_table_heap_bytes(const TensorTable *table);
void tensor_table_free(TensorTable *table);

#endif
