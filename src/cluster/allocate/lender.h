/* lender.h: a machine that lends its memory to a cluster, and what a stage takes of it. */
#ifndef SNUG_CLUSTER_ALLOCATE_LENDER_H
#define SNUG_CLUSTER_ALLOCATE_LENDER_H

#include "plan/demand.h"

#define LENDERS_MAX 256

/* Any values are safe, so they may be a peer's. */
typedef struct Lender {
    DeviceKind kind;
    uint32_t thread_count;
    size_t device_bytes; /* Its limit, with what it holds now counted as free. */
    size_t host_bytes;   /* Likewise, beside a card. Unused for the other kinds. */

    double bytes_per_second; /* Of weights; see speed.h. */
    double hop_seconds;      /* To it and back. */

    LayerRange held; /* What it has loaded, or is loading. Empty for none. */
} Lender;

typedef struct LenderDemand {
    Demand device;
    Demand host; /* Zero but beside a card. */
} LenderDemand;

/* A worker's whole plan. The regions of a front are left out of `stage`.
 * `extra_bytes` is what its process holds besides: a tensor table, and the link. */
LenderDemand lender_demand(const Lender *lender, const Footprint *stage, size_t extra_bytes);

static inline bool lender_holds(const Lender *lender, size_t device_bytes, size_t host_bytes) {
    return device_bytes <= lender->device_bytes &&
           (lender->kind != DEVICE_GPU || host_bytes <= lender->host_bytes);
}

#endif
