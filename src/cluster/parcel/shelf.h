/* shelf.h: the pieces of a model that a worker keeps on its disk for next time.
 *
 *     CACHE/snug/parcels/vVERSION/FINGERPRINT/NAME_HASH-OFFSET-BYTES
 *
 * A piece is one read of the loader's, and then a checksum of its bytes, its place in the model and
 * the stamp of the head's files. One that fails it is simply not there. So a kill, a bad disk and
 * two workers that write at once cost at most a piece that is sent again, and nothing is locked. */
#ifndef SNUG_CLUSTER_PARCEL_SHELF_H
#define SNUG_CLUSTER_PARCEL_SHELF_H

#include <nettle/umac.h>

#include "checkpoint/fingerprint.h"

typedef struct Shelf {
    Path folder; /* Empty where there is none. */
    struct umac64_ctx checksum;

    bool is_prepared; /* For writing. */
    bool takes_more;
} Shelf;

typedef struct Piece {
    const char *tensor_name;
    uint64_t offset;
    size_t bytes;
} Piece;

/* Touches no file. */
void shelf_open(Shelf *shelf, const Fingerprint *fingerprint, const Fingerprint *stamp);

/* False if it is not there, which leaves `out` undefined. */
bool shelf_take(Shelf *shelf, Piece piece, void *out);

/* The first failure is a warning, and nothing more is put. */
void shelf_put(Shelf *shelf, Piece piece, const void *data);

#endif
