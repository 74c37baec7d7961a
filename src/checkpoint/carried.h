/* carried.h: a checkpoint that has no files here, as something else brings its bytes. */
#ifndef SNUG_CHECKPOINT_CARRIED_H
#define SNUG_CHECKPOINT_CARRIED_H

#include "checkpoint/tensor_table.h"

/* Stands in for checkpoint_read. */
typedef struct Carrier {
    bool (*read)(void *context, const StoredTensor *tensor, uint64_t offset, size_t bytes,
                 void *out, Error *err);
    void *context;
} Carrier;

/* Takes over `table`, which is finished. `config` stays the caller's, and must outlast it.
 * It has no folder, and nothing to fetch. */
Checkpoint *checkpoint_carried(json_t *config, TensorTable *table, Carrier carrier, Error *err);

#endif
