/* topology.h: what the processor is, for people to read. */
#ifndef SNUG_PLAN_TOPOLOGY_H
#define SNUG_PLAN_TOPOLOGY_H

#include "base/size.h"

/* What cannot be found out is 0, or "unknown". */
typedef struct Topology {
    char model[96];
    uint32_t cores;
    uint32_t numa_nodes;
    size_t l2_bytes; /* Of one cache at that level. */
    size_t l3_bytes;
} Topology;

Topology topology_query(void);

#endif
