/* courier.h: asks the depot for the parts of a parcel, and checks its replies. */
#ifndef SNUG_CLUSTER_PARCEL_COURIER_H
#define SNUG_CLUSTER_PARCEL_COURIER_H

#include "checkpoint/tensor_table.h"
#include "cluster/parcel/messages.h"
#include "cluster/parcel/parcel.h"

typedef struct Courier {
    ParcelLink link;
    ParcelSummary summary;
} Courier;

/* Fetches the summary. */
bool courier_start(Courier *courier, ParcelLink link, Error *err);

/* Into `tree`, whose base the caller frees, after a failure too. NULL on a failure. */
json_t *courier_fetch_config(const Courier *courier, Arena *tree, Error *err);

/* Into an empty table, which the caller frees, after a failure too. */
bool courier_fetch_tensors(const Courier *courier, LayerRange layers, size_t table_bytes_max,
                           TensorTable *table, Error *err);

bool courier_fetch_data(const Courier *courier, const StoredTensor *tensor, uint64_t offset,
                        size_t bytes, void *out, Error *err);

#endif
