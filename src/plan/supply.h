/* supply.h: the memory and CPUs that this process can have. Queried, never assumed.
 * `root` goes before every path: "" for this machine, or a made-up tree. */
#ifndef SNUG_PLAN_SUPPLY_H
#define SNUG_PLAN_SUPPLY_H

#include "plan/local.h"

typedef enum Limit {
    LIMIT_AVAILABLE,
    LIMIT_CGROUP,
    LIMIT_ADDRESS_SPACE,
    LIMIT_DATA,
    LIMIT_COUNT,
} Limit;

typedef struct Crew Crew;

typedef struct Supply {
    size_t bytes[LIMIT_COUNT]; /* With snug's own use added back. SIZE_MAX where none is set. */
    Limit tightest;

    uint32_t cpus_allowed;
    uint32_t cpu_quota; /* UINT32_MAX where none is set. */

    const LocalGpus *local; /* Those that --device chose; NULL for the CPU alone. */
    const Crew *crew;       /* For a job of ranks, in place of all the above; else NULL. */
} Supply;

Supply supply_query(const char *root);

static inline size_t supply_bytes(const Supply *supply) {
    return supply->bytes[supply->tightest];
}

/* More threads than the quota would spend it on waiting for each other. */
static inline uint32_t supply_threads(const Supply *supply) {
    return min_u32(supply->cpus_allowed, supply->cpu_quota);
}

/* "the cgroup limit", for sentences, and "cgroup", for JSON. */
const char *limit_phrase(Limit limit);
const char *limit_key(Limit limit);

/* "its share of the cgroup limit", for a limit that ranks can share. */
const char *limit_share_phrase(Limit limit);

#endif
