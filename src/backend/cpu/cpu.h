/* cpu.h: the back end that runs each op at once, on this machine's cores. */
#ifndef SNUG_BACKEND_CPU_CPU_H
#define SNUG_BACKEND_CPU_CPU_H

#include "backend/backend.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/thread_pool.h"

/* The host's threads and kernels, which samplers use whatever back end the model is on. */
typedef struct Host {
    ThreadPool *pool;
    uint32_t thread_count;
    const Kernels *kernels;
} Host;

typedef struct CpuBackend {
    Backend backend;
    Host host;

    OpBounds bounds;
    void *linear_input;     /* A linear's rows, normed and in the type that its kernel takes. */
    uint8_t *shared_memory; /* For any one op but a linear, which the others may call. */
    size_t shared_bytes;
    uint8_t *thread_memory; /* `thread_bytes` for each thread. */
    size_t thread_bytes;
} CpuBackend;

CpuBackend cpu_backend(Host host);

#endif
