/* speed.h: how fast this machine multiplies, measured in a fraction of a second. */
#ifndef SNUG_CLUSTER_ALLOCATE_SPEED_H
#define SNUG_CLUSTER_ALLOCATE_SPEED_H

#include "backend/cpu/cpu.h"
#include "backend/gpu/gpu.h"

typedef struct SpeedProbe {
    Gpu *device; /* Open, or NULL for the CPU. */
    const Kernels *kernels;
    uint32_t thread_count;
    size_t room_bytes; /* It takes no more than this, and gives it back. */
} SpeedProbe;

/* The bytes of BF16 weights that one token gets through in a second. */
bool speed_measure(const SpeedProbe *probe, double *bytes_per_second, Error *err);

#endif
