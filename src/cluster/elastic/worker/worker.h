/* worker.h: lends one device of this machine to a head, on threads of its own. */
#ifndef SNUG_CLUSTER_ELASTIC_WORKER_WORKER_H
#define SNUG_CLUSTER_ELASTIC_WORKER_WORKER_H

#include "cluster/access/key.h"
#include "cluster/elastic/link/address.h"
#include "plan/local.h"
#include "plan/subject.h"

typedef struct Worker Worker;

/* What it points to outlives the worker. */
typedef struct WorkerOptions {
    const Address *head; /* NULL to find it by its beacon. */
    const ClusterKey *key;
    void *local_context; /* In place of both, for a worker in the head's process. */
    uint64_t identity;

    LocalGpus *gpus;    /* It takes the first, or else the CPU. */
    size_t memory;      /* --memory, or 0. */
    size_t kept_bytes;  /* Of the host's limit, for the rest of this process. */
    uint32_t threads;   /* 0 for all. */
    const Subject *own; /* This machine's copy of the model, fetched, or NULL. */

    /* From one of its threads, if it gives up by itself. */
    void (*gave_up)(const Error *reason);
} WorkerOptions;

/* Measures the device, and starts to call the head. */
Worker *worker_start(const WorkerOptions *options, Error *err);

/* Leaves the cluster, and frees the worker. False if it is deep in a load or a step, which cannot
 * be broken off: it has left, but still uses all that it was given, so end the process. */
bool worker_stop(Worker *worker);

#endif
