/* session.h: one connection of a worker to its head, from the hello until either gives up. */
#ifndef SNUG_CLUSTER_ELASTIC_WORKER_SESSION_H
#define SNUG_CLUSTER_ELASTIC_WORKER_SESSION_H

#include "cluster/access/key.h"
#include "cluster/elastic/link/address.h"
#include "cluster/elastic/worker/mailbox.h"

typedef struct SessionOptions {
    void *context;          /* ZeroMQ's. */
    const Address *numeric; /* NULL for the head of this process. */
    const CurvePair *head_keys;
    const CurvePair *own_keys;
    Mailbox *mailbox;
} SessionOptions;

typedef enum SessionEnd {
    SESSION_UNANSWERED,
    SESSION_SHUT_OUT, /* Something hung up during the handshake, as a head with another key does. */
    SESSION_LOST,     /* After it had joined. */
    SESSION_OVER,     /* The mailbox has ended, and says why. */
} SessionEnd;

/* `why` is set for the first three. */
SessionEnd session_run(const SessionOptions *options, Error *why);

#endif
