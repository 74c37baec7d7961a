/* views.h: undoes, while reading, what the converter did to a tensor's order or values. */
#ifndef SNUG_CHECKPOINT_GGUF_VIEWS_H
#define SNUG_CHECKPOINT_GGUF_VIEWS_H

#include "checkpoint/checkpoint.h"

/* Marks a tensor as stored in this way, if its shape and type allow it. */
bool view_apply(StoredTensor *tensor, StoredView view, uint64_t head_dim, Error *err);

/* Describes latent attention's expansion from its halves: `keys` of [heads, rank, key_dim] and
 * `values` of [heads, value_dim, rank]. They go by its name with KEYS_PART and VALUES_PART. */
bool view_join(const StoredTensor *keys, const StoredTensor *values, StoredTensor *joined,
               Error *err);

/* checkpoint_read for any view but VIEW_JOINED, from the tensor's open file. */
bool view_read(int descriptor, const char *path, const StoredTensor *tensor, uint64_t offset,
               size_t bytes, void *out, Error *err);

/* checkpoint_read for VIEW_JOINED, in whole rows. */
bool view_read_joined(Checkpoint *checkpoint, const StoredTensor *joined, uint64_t offset,
                      size_t bytes, void *out, Error *err);

#endif
