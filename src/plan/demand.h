/* demand.h: what the stages on a device come to, with the allowances for what snug does not lay
 * out itself. */
#ifndef SNUG_PLAN_DEMAND_H
#define SNUG_PLAN_DEMAND_H

#include "plan/hardware/hardware.h"
#include "plan/layout.h"

/* For a GPU's driver: its context and libraries on the device, and as much again on a card's host.
 * An allowance from public logs, and no measurement of ours. */
#define DRIVER_BYTES (512 * MIB)

/* For each rank: MPI's libraries and buffers, and a part of the processes that launch it.
 * docs/ranks.md has the measurements. */
#define MPI_BYTES (32 * MIB)

typedef enum Part {
    PART_WEIGHTS,
    PART_KV_CACHE,
    PART_SCRATCH,
    PART_REQUESTS,
    PART_RUNTIME, /* What snug does not lay out itself, so it has no arena. */
    PART_COUNT,
} Part;

/* "kv_cache", for JSON, and "KV cache", for people. */
const char *part_key(Part part);
const char *part_label(Part part);

typedef struct Demand {
    size_t bytes[PART_COUNT];
    size_t total;
    size_t driver_bytes; /* Of its runtime. */
} Demand;

/* The stages so far on one device. Zero for none. */
typedef struct Load {
    size_t regions[REGION_COUNT];
    bool is_host;
    bool has_driver;
} Load;

/* One rank of a stage, on `device` and on its `host`, which may be the same. */
void load_add(Load *device, Load *host, const Footprint *stage, bool is_gpu, bool is_first_rank);

/* What a process of snug takes besides its page tables. `table_bytes` are its open checkpoints'. */
size_t process_allowance(uint32_t thread_count, size_t table_bytes, bool serves_tls);

Demand load_demand(const Load *load, size_t process_bytes);

#endif
