/* gpu.h: a device that ggml drives. Nothing in this folder links ggml, so any build can plan for
 * any card; running on one takes the plug-in, which is backend/ggml. */
#ifndef SNUG_BACKEND_GPU_GPU_H
#define SNUG_BACKEND_GPU_GPU_H

#include "backend/backend.h"

#define GPUS_MAX 16
#define GPU_CHUNKS_MAX 256

typedef struct Gpu Gpu;

/* One of the device's buffers. */
typedef struct GpuChunk {
    size_t start;
    size_t end;
    void *buffer; /* NULL until the region is reserved. */
} GpuChunk;

/* Device memory that a layout carves. Drivers limit the size of a buffer, so the layout also cuts
 * the region into chunks, between tensors. It is reserved afterwards. */
typedef struct GpuRegion {
    size_t chunk_bytes_max;
    uint32_t chunk_count;
    GpuChunk chunks[GPU_CHUNKS_MAX];
} GpuRegion;

/* Only the layout ops of a GPU may take from this arena: its base is no memory, but the region. */
static inline Arena gpu_region_arena(GpuRegion *region, size_t bytes) {
    return (Arena){.base = (uint8_t *)region, .size = bytes};
}

typedef enum GpuMode {
    GPU_RUNS,
    GPU_DRY_RUNS,  /* Ops are only held against the device's kernels and the workspace. */
    GPU_REHEARSES, /* Of ops that are alike in every shape, only the first runs. */
} GpuMode;

typedef struct GpuOps {
    BackendOps backend;

    /* Makes the driver's context. The calls below need it, but for `free_bytes`. */
    bool (*open)(Gpu *gpu, Error *err);
    void (*close)(Gpu *gpu);
    size_t (*free_bytes)(const Gpu *gpu);

    /* For ggml's CPU device. The others ignore it. */
    void (*set_threads)(Gpu *gpu, uint32_t count);

    /* Zeroed. Releasing is safe on a region that was never reserved, or only in part. */
    bool (*reserve)(Gpu *gpu, GpuRegion *region, Error *err);
    void (*clear)(GpuRegion *region);
    void (*release)(GpuRegion *region);

    /* Ending a dry run or a rehearsal gives its first fault. In real work a fault is fatal. */
    void (*begin)(Gpu *gpu, GpuMode mode);
    bool (*end)(Gpu *gpu, Error *err);
} GpuOps;

/* The first member of the plug-in's own record. */
struct Gpu {
    const GpuOps *ops;
    char name[32]; /* "CUDA0" */
    char description[96];
    char bus_id[32]; /* "0000:c1:00.0", or empty. */

    bool is_default; /* One that --device auto takes. */
    bool is_unified; /* Its memory is the host's. */
    size_t total_bytes;
    size_t chunk_bytes_max; /* From `open`. */
};

/* A card that is not here: it has only the layout ops. */
Gpu *gpu_imagined(void);

/* One stage's use of a device. */
typedef struct GpuBackend {
    Backend backend;
    Gpu *gpu;

    size_t budget_bytes; /* For the ops' inputs and temporaries. They split their rows to fit it. */
    Tensor workspace;
    float rope_scale;
} GpuBackend;

GpuBackend gpu_backend(Gpu *gpu);

/* On the imagined card, for measuring. It lasts for the whole program. */
Backend *gpu_layout_backend(void);

#endif
