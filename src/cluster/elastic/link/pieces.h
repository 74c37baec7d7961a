/* pieces.h: long runs of bytes, cut up and put together again. Pieces keep ZeroMQ's queues small,
 * and let pings through beside them. */
#ifndef SNUG_CLUSTER_ELASTIC_LINK_PIECES_H
#define SNUG_CLUSTER_ELASTIC_LINK_PIECES_H

#include "cluster/elastic/link/message.h"

typedef struct Outgoing {
    Text whole; /* No data while nothing is being sent. */
    size_t sent_bytes;
} Outgoing;

Piece outgoing_piece(const Outgoing *outgoing);

/* Once that piece is sent. True after the last, which leaves `outgoing` empty. */
bool outgoing_advance(Outgoing *outgoing);

/* Zero between wholes. */
typedef struct Incoming {
    size_t whole_bytes;
    size_t received_bytes;
} Incoming;

/* Copies any piece safely to its place in `storage`. Gives `whole` data only with the last. */
bool incoming_add(Incoming *incoming, Piece piece, char *storage, size_t capacity, Text *whole,
                  Error *err);

#endif
