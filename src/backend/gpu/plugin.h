/* plugin.h: finding and loading the plug-in that links ggml. */
#ifndef SNUG_BACKEND_GPU_PLUGIN_H
#define SNUG_BACKEND_GPU_PLUGIN_H

#include "backend/gpu/gpu.h"

#define GPU_PLUGIN_FILE "snug-ggml.so"
#define GPU_PLUGIN_VARIABLE "SNUG_GPU_PLUGIN"

/* What the plug-in exports, as `snug_gpu_plugin`. The two share structs, so they must come from
 * the same sources: `sources` is a digest of those that they share. */
typedef struct GpuPlugin {
    const char *sources;
    const char *(*ggml_version)(void);
    bool (*list)(Gpu **gpus, uint32_t *count, Error *err);
} GpuPlugin;

typedef struct GpuList {
    const char *ggml_version; /* NULL where there is no plug-in. */
    Gpu *gpus[GPUS_MAX];
    uint32_t count;
} GpuList;

/* The plug-in is at GPU_PLUGIN_VARIABLE, beside the program, or in ../lib/snug. Having none is no
 * fault. Call this once: the devices last for the whole program. */
bool gpu_list(GpuList *list, Error *err);

#endif
