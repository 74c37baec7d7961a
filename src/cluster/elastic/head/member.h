/* member.h: a worker, as its head knows it. */
#ifndef SNUG_CLUSTER_ELASTIC_HEAD_MEMBER_H
#define SNUG_CLUSTER_ELASTIC_HEAD_MEMBER_H

#include "cluster/elastic/head/gate.h"
#include "cluster/parcel/depot.h"

/* A member's index is its machine's number in the plan. This one is for the head's own. */
#define OWN_MEMBER 0

#define NO_STAGE UINT32_MAX

typedef struct Member {
    bool is_present;
    Route route;
    uint64_t identity;
    Name host;
    Name address; /* Empty for the head's own. */
    Name device;

    Lender lender;       /* `held` are the layers of its last order. */
    LenderDemand demand; /* Of those. */
    uint32_t stage;      /* Or NO_STAGE. */

    uint32_t order;
    bool is_owed_order;
    bool is_ready;
    uint32_t loaded_percent;

    uint32_t silent_ticks;
    uint32_t stalled_ticks; /* With a step or a load, and no sign of progress. */

    bool has_asked; /* Until the whole answer is sent. */
    char request[PARCEL_REQUEST_BYTES_MAX];
    size_t request_bytes;
} Member;

#endif
