/* head.h: runs an engine's steps on whichever workers have joined, from a thread of its own.
 * It suspends the engine while the model is not whole, and resumes it afterwards. */
#ifndef SNUG_CLUSTER_ELASTIC_HEAD_HEAD_H
#define SNUG_CLUSTER_ELASTIC_HEAD_HEAD_H

#include "cluster/access/key.h"
#include "cluster/elastic/link/address.h"
#include "plan/plan.h"

#define HEAD_WAITS "the cluster is waiting for its machines"

typedef struct Head Head;

/* Turns the plan of one model on this machine alone into that of a head with no workers: sizes
 * that do not depend on who joins, and no layers. `kept_bytes` is what its process holds besides.
 */
void head_plan(Plan *plan, const char *host_name, size_t kept_bytes);

/* What such a head loads: the model's front. */
StageSpec head_front(const Plan *plan);

/* What it points to outlives the head. */
typedef struct HeadOptions {
    const Plan *plan; /* From head_plan, with its model fetched. */
    Engine *engine;
    Address address; /* Numeric. */
    const ClusterKey *key;
    uint32_t patience_seconds; /* With a silent worker. */
    uint32_t stall_seconds;    /* With one that answers, and gets nowhere. */
    uint64_t own_identity;     /* Of the worker in this process. */

    /* From the head's thread, at each change. `plan` lasts until the next call has returned.
     * `has_resumed` comes once each time that the model is whole again. */
    void (*show)(void *context, const Plan *plan, bool has_resumed);
    void *context;
} HeadOptions;

/* Reserves its memory, opens its port and gives the engine its pipeline, suspended. */
Head *head_open(const HeadOptions *options, Error *err);

/* With the port that was really bound. */
Address head_address(const Head *head);

/* For WorkerOptions. */
void *head_local_context(const Head *head);

bool head_start(Head *head, Error *err);

/* Before the engine stops, which would wait for the steps in flight. */
void head_stop(Head *head);

/* After the engine, and the worker in this process, have stopped. */
void head_close(Head *head);

#endif
