/* parcel.h: a worker's part of the head's model, as a checkpoint like any other.
 * Opening brings only the description. A tensor comes when the loader first reads it: from the
 * worker's own copy of the model, from its cache, or else from the head. */
#ifndef SNUG_CLUSTER_PARCEL_PARCEL_H
#define SNUG_CLUSTER_PARCEL_PARCEL_H

#include "cluster/parcel/depot.h"

/* Carries a request to depot_answer, and waits for the reply, which must last until the next call.
 * Both are opaque. A failure ends the opening or the load with that error. */
typedef struct ParcelLink {
    bool (*ask)(void *context, Text request, Text *reply, Error *err);
    void *context;
} ParcelLink;

typedef struct ParcelOptions {
    ParcelLink link;
    LayerRange layers;      /* May be empty, to check `own`. */
    size_t table_bytes_max; /* The head's checkpoint_table_bytes, which bounds the description. */

    /* This machine's copy of the model, fetched, or NULL. If it is not the head's, opening or
     * loading fails with ERROR_USAGE. */
    const Subject *own;
} ParcelOptions;

/* The bytes of tensors so far, by where they came from. */
typedef struct ParcelTally {
    uint64_t streamed;
    uint64_t cached;
    uint64_t own;
} ParcelTally;

typedef struct Parcel Parcel;

/* On the heap, like a checkpoint; close it once the stage is done with its shape. */
Parcel *parcel_open(const ParcelOptions *options, Error *err);
void parcel_close(Parcel *parcel);

/* The checkpoint and the shape for a StageSpec of these layers. */
const Subject *parcel_subject(const Parcel *parcel);

ParcelTally parcel_tally(const Parcel *parcel);

#endif
