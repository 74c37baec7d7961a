/* crew.h: the ranks of a job, each a process with one device, and what each can have. */
#ifndef SNUG_PLAN_HARDWARE_CREW_H
#define SNUG_PLAN_HARDWARE_CREW_H

#include "engine/stage.h"
#include "plan/hardware/machines.h"
#include "plan/supply.h"

/* A rank may have a card and a host. */
#define CREW_MAX (DEVICES_MAX / 2)

typedef struct HostName {
    char text[64];
} HostName;

HostName host_name_query(void);

/* The same for all that share one memory, in containers too. */
uint64_t machine_id_query(void);

/* Plain data, as ranks send it to each other. Ranks with the same id share that thing. */
typedef struct RankSupply {
    HostName host_name;
    uint64_t machine_id;
    uint64_t cgroup_id;
    uint64_t cpus_id;

    size_t bytes[LIMIT_COUNT];
    uint32_t cpus_allowed;
    uint32_t cpu_quota;
    size_t idle_driver_bytes;

    DeviceKind kind;
    char gpu_name[32];
    size_t gpu_free_bytes;
} RankSupply;

/* Of this process. `gpu` is NULL for a rank that computes on the CPU. */
RankSupply rank_supply(const Supply *supply, const LocalGpu *gpu);

/* Stays where it was seated. */
struct Crew {
    RankSupply supplies[CREW_MAX];
    uint32_t count;
    LinkLayout *link_layout;

    LocalGpu gpus[CREW_MAX]; /* From crew_seat. Zero for a rank on the CPU. */
};

/* Once a rank's supply is in. `gpu` is its GPU if this process has opened it, or else NULL. */
void crew_seat(Crew *crew, uint32_t rank, Gpu *gpu);

/* What is one rank's, where those on a machine have even parts of it. */
typedef struct RankShare {
    uint32_t machine;
    uint32_t neighbours; /* The ranks that share its memory, itself included. */
    size_t bytes;
    const char *limit_phrase;
    uint32_t thread_count;
} RankShare;

RankShare crew_share(const Crew *crew, uint32_t rank);

#endif
