/* device.h: the plug-in's record of a device, and its memory. */
#ifndef SNUG_BACKEND_GGML_DEVICE_H
#define SNUG_BACKEND_GGML_DEVICE_H

#include <ggml-backend.h>

#include "backend/gpu/layout.h"

typedef struct Graph Graph;

typedef struct Device {
    Gpu gpu;
    ggml_backend_dev_t handle;

    /* While it is open. */
    ggml_backend_t stream;
    ggml_backend_buffer_type_t memory;
    size_t alignment;
    Graph *graph;
} Device;

static inline Device *device_of(Backend *backend) {
    return (Device *)((GpuBackend *)backend)->gpu;
}

/* All but the ops' table, which `ops` gives each device. */
bool devices_list(const GpuOps *ops, Gpu **gpus, uint32_t *count, Error *err);

bool device_open(Gpu *gpu, Error *err);
void device_close(Gpu *gpu);
size_t device_free_bytes(const Gpu *gpu);
void device_set_threads(Gpu *gpu, uint32_t count);

bool region_reserve(Gpu *gpu, GpuRegion *region, Error *err);
void region_clear(GpuRegion *region);
void region_release(GpuRegion *region);

/* Points `node` at `offset` bytes into `tensor`. */
void device_place(struct ggml_tensor *node, Tensor tensor, size_t offset);

/* Copies between the host and a tensor, at once. A scatter writes `count` runs, `stride` apart. */
void device_write(Tensor tensor, size_t offset, const void *bytes, size_t size);
void device_scatter(Tensor tensor, size_t offset, const void *bytes, size_t size, size_t count,
                    size_t stride);
void device_read(Tensor tensor, size_t offset, void *bytes, size_t size);

enum ggml_type device_type(GpuType type);

#endif
