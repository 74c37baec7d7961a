/* message.h: what a head and its workers say to each other, to and from bytes.
 * A message is one frame of at most MESSAGE_BYTES_MAX. What is longer travels in pieces. */
#ifndef SNUG_CLUSTER_ELASTIC_LINK_MESSAGE_H
#define SNUG_CLUSTER_ELASTIC_LINK_MESSAGE_H

#include "cluster/allocate/lender.h"
#include "cluster/wire/bytes.h"

/* Raise it with any change to these messages, to cluster/wire or to parcels. The kind and version
 * that start a hello, and all of a refusal, never change, so that any two releases part clearly. */
#define PROTOCOL_VERSION 1

#define PIECE_BYTES_MAX (64 * KIB)
#define MESSAGE_BYTES_MAX (PIECE_BYTES_MAX + 64)

#define PATIENCE_SECONDS_MAX 3600

typedef enum MessageKind {
    MESSAGE_HELLO,   /* From a worker, first. */
    MESSAGE_REFUSAL, /* From the head: do not come back. */

    /* From the head. */
    MESSAGE_DISMISSAL, /* Connect anew. */
    MESSAGE_PING,
    MESSAGE_ORDER,  /* Load these layers, or none. It voids the steps sent before it. */
    MESSAGE_ANSWER, /* A piece of the answer to an ask. */
    MESSAGE_STEP,   /* A piece of a step and the rows passed to it. */

    /* From a worker. */
    MESSAGE_PONG,
    MESSAGE_READY,
    MESSAGE_ROOM,   /* It holds nothing after this order, and has this much memory. */
    MESSAGE_ASK,    /* For the depot, one at a time. */
    MESSAGE_OUTPUT, /* A piece of the rows that it passes on, or of the results. */
    MESSAGE_FAREWELL,

    MESSAGE_KIND_COUNT,
} MessageKind;

/* All but the layers that a stage's contents and layout depend on. */
typedef struct Terms {
    uint64_t model_id;
    uint64_t table_bytes;
    EngineSizes sizes;
    bool cache_is_fp8;
    BlockType requantized;
} Terms;

typedef struct Lease {
    Terms terms;
    LayerRange layers;
} Lease;

bool terms_match(const Terms *a, const Terms *b);
bool leases_match(const Lease *a, const Lease *b);

/* Printable ASCII, ending in a NUL. */
typedef struct Name {
    char text[64];
} Name;

/* Cuts it short, and masks other bytes. */
Name name_from(Text text);

typedef struct Hello {
    uint32_t version;  /* Nothing more is read of another version's. */
    uint64_t identity; /* Of the process, which may connect many times. */
    Name host;
    Name device;
    Lender lender; /* Without its hop and what it holds. */
    Lease held;
} Hello;

typedef struct Piece {
    uint64_t whole_bytes;
    Text bytes;
} Piece;

typedef struct Message {
    MessageKind kind;
    Hello hello;
    Text text; /* An ask, or the reason for a refusal, a dismissal or a farewell. */
    Piece piece;

    uint64_t stamp;            /* A ping's, which its pong returns; 0 for a pong to no ping. */
    uint32_t patience_seconds; /* A ping's: how long the head bears silence. */
    uint32_t loaded_percent;   /* A pong's. */

    uint32_t order; /* The number of an order, or of the one that is answered. */
    Lease lease;
    size_t device_bytes;
    size_t host_bytes;
} Message;

void message_put(WireWriter *writer, const Message *message);

/* Safe on any bytes. The message's texts point into them. */
bool message_get(Text bytes, Message *message, Error *err);

#endif
