/* depot.h: the head's side of parcels. It keeps nothing about any worker. One thread at a time. */
#ifndef SNUG_CLUSTER_PARCEL_DEPOT_H
#define SNUG_CLUSTER_PARCEL_DEPOT_H

#include "plan/subject.h"

#define PARCEL_REQUEST_BYTES_MAX 32
#define PARCEL_REPLY_BYTES_MAX (1 * MIB)

typedef struct Depot Depot;

/* NULL while the arena is measuring. `subject` stays open for as long as the depot is used. */
Depot *depot_layout(Arena *arena, const Subject *subject);

/* After checkpoint_fetch: takes the fingerprint. */
bool depot_open(Depot *depot, Error *err);

/* False once the model's files are not those that it opened. */
bool depot_check(const Depot *depot, Error *err);

/* Answers what a ParcelLink asked, in at most one read of PARCEL_REPLY_BYTES_MAX. `reply` lasts
 * until the next call. Allocates nothing. ERROR_USAGE is the worker's fault, and any other
 * failure that of the head's disk. */
bool depot_answer(Depot *depot, Text request, Text *reply, Error *err);

#endif
