/* caller.h: finds the head and connects to it, again and again, until the worker ends. */
#ifndef SNUG_CLUSTER_ELASTIC_WORKER_CALLER_H
#define SNUG_CLUSTER_ELASTIC_WORKER_CALLER_H

#include "cluster/elastic/worker/session.h"

typedef struct Caller {
    Mailbox *mailbox;
    void *context;
    bool is_local;
    const Address *head; /* NULL to ask the beacon. */
    const ClusterKey *key;
    CurvePair head_keys;
    CurvePair own_keys;
} Caller;

/* Returns once the mailbox has ended. */
void caller_run(const Caller *caller);

#endif
