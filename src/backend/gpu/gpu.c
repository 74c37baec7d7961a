#include "backend/gpu/gpu.h"

#include "backend/gpu/layout.h"

Gpu *gpu_imagined(void) {
    static const GpuOps layout_only = {.backend = {GPU_LAYOUT_OPS}};
    static Gpu gpu = {.ops = &layout_only};
    return &gpu;
}

GpuBackend gpu_backend(Gpu *gpu) {
    return (GpuBackend){
        .backend.ops = &gpu->ops->backend, .gpu = gpu, .budget_bytes = GPU_BUDGET_BYTES};
}

Backend *gpu_layout_backend(void) {
    static GpuBackend imagined;
    imagined = gpu_backend(gpu_imagined());
    return &imagined.backend;
}
