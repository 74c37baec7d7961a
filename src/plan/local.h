/* local.h: the GPUs of this machine that --device chooses, opened, and their free memory. */
#ifndef SNUG_PLAN_LOCAL_H
#define SNUG_PLAN_LOCAL_H

#include "backend/gpu/plugin.h"
#include "plan/hardware/catalogue.h"

typedef struct LocalGpu {
    Gpu *gpu;
    Product product;
    size_t free_bytes; /* With the driver's context in place. */
} LocalGpu;

/* Either cards, or one GPU that shares the host's memory. */
typedef struct LocalGpus {
    LocalGpu gpus[GPUS_MAX];
    uint32_t count;
    bool uses_cpu; /* For the layers that the cards have no room for. */

    size_t idle_driver_bytes; /* What ggml takes on the host, where it was loaded for nothing. */
} LocalGpus;

/* `choice` is "auto", or names and commas. Close it whether or not this succeeds. */
bool local_gpus_open(LocalGpus *local, const char *choice, Error *err);

/* The same devices, left unopened. */
bool local_gpus_list(LocalGpus *local, const char *choice, Error *err);

/* Reads their free memory. */
void local_gpus_query(LocalGpus *local);

/* Leaves the CPU alone. */
void local_gpus_close(LocalGpus *local);

/* The first half of opening. Names ignore case. */
bool local_gpus_choose(LocalGpus *local, const GpuList *list, const char *choice, Error *err);

#endif
