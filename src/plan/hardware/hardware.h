/* hardware.h: every memory that a plan draws on, and its limit. */
#ifndef SNUG_PLAN_HARDWARE_HARDWARE_H
#define SNUG_PLAN_HARDWARE_HARDWARE_H

#include "plan/hardware/machines.h"
#include "plan/supply.h"

#define LIMIT_UNKNOWN SIZE_MAX

typedef struct Device {
    const Product *product;
    uint32_t machine;
    uint32_t host; /* The device that holds its records: itself, unless it is a card. */

    size_t limit_bytes;       /* LIMIT_UNKNOWN for a host that --on left out. */
    size_t safe_bytes;        /* What snug's own choices stay within. */
    const char *limit_phrase; /* "the cgroup limit" */

    Gpu *gpu;          /* NULL for a CPU. */
    bool is_only_host; /* It takes no layers. */

    const char *host_name; /* NULL for a plan of one process. */

    /* In a job of ranks; else zero. */
    uint32_t process; /* The rank whose device it is. */
    uint32_t thread_count;
    uint32_t neighbours; /* The ranks that have a part of this memory. */
} Device;

/* By machine, or by rank. */
typedef struct Hardware {
    Device devices[DEVICES_MAX];
    uint32_t device_count;
    uint32_t machine_count;
    uint32_t rank_count; /* 0 for one process. */
} Hardware;

static inline bool device_is_gpu(const Device *device) {
    return device->product->kind != DEVICE_CPU;
}

/* The supply's devices when `machines` is empty. `memory` caps each device, unless it is 0. */
bool hardware_list(Hardware *hardware, const Machines *machines, const Supply *supply,
                   size_t memory, Error *err);

#endif
