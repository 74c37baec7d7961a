/* Finding ggml's devices, and opening them. */
#include "backend/ggml/device.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/ggml/graph.h"

#define LOG_VARIABLE "SNUG_GGML_LOG"

static Device devices[GPUS_MAX];

static void log_errors(enum ggml_log_level level, const char *text, void *context) {
    (void)context;
    if (level == GGML_LOG_LEVEL_ERROR) fprintf(stderr, "ggml: %s", text);
}

static bool has_kind(const Device *device, const char *kind) {
    return strcmp(ggml_backend_reg_name(ggml_backend_dev_backend_reg(device->handle)), kind) == 0;
}

static void copy_printable(char *out, size_t size, const char *text) {
    snprintf(out, size, "%s", text ? text : "");
    for (; *out; out++)
        if (*out < ' ' || *out > '~') *out = '?';
}

static Device describe(const GpuOps *ops, ggml_backend_dev_t handle) {
    struct ggml_backend_dev_props props;
    ggml_backend_dev_get_props(handle, &props);
    bool is_cpu = props.type == GGML_BACKEND_DEVICE_TYPE_CPU;

    Device device = {.gpu = {.ops = ops, .total_bytes = props.memory_total}, .handle = handle};
    Gpu *gpu = &device.gpu;
    copy_printable(gpu->name, sizeof gpu->name, is_cpu ? "ggml-cpu" : props.name);
    copy_printable(gpu->description, sizeof gpu->description, props.description);
    copy_printable(gpu->bus_id, sizeof gpu->bus_id, props.device_id);

    /* Metal calls Apple's chips GPUs, and not integrated ones. */
    gpu->is_unified = props.type != GGML_BACKEND_DEVICE_TYPE_GPU || has_kind(&device, "MTL") ||
                      has_kind(&device, "Metal");
    gpu->is_default = !is_cpu;
    return device;
}

/* A card that two drivers show is taken once, and a card is worth more than shared memory. */
static bool gives_way(const Device *device, const Device *other) {
    if (other == device || !other->gpu.is_default) return false;
    if (device->gpu.is_unified && !other->gpu.is_unified) return true;

    bool is_same = device->gpu.is_unified
                       ? other->gpu.is_unified
                       : device->gpu.bus_id[0] && !strcmp(device->gpu.bus_id, other->gpu.bus_id);
    if (!is_same) return false;

    /* Vulkan runs anywhere, and the maker's own driver is faster. */
    bool is_vulkan = has_kind(device, "Vulkan");
    return is_vulkan == has_kind(other, "Vulkan") ? other < device : is_vulkan;
}

bool devices_list(const GpuOps *ops, Gpu **gpus, uint32_t *count, Error *err) {
    /* The library's name stays the same while its structs change. */
    if (strcmp(ggml_version(), SNUG_GGML_VERSION) != 0)
        return fail(err,
                    "the GPU plug-in was built for ggml " SNUG_GGML_VERSION " and finds %s; run "
                    "make gpu again, or pass --device cpu",
                    ggml_version());

    if (!getenv(LOG_VARIABLE)) ggml_log_set(log_errors, NULL);

    /* Its back ends may be modules, which it would otherwise look for in the current folder too. */
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all_from_path(SNUG_GGML_BACKENDS);

    *count = 0;
    for (size_t i = 0; i < ggml_backend_dev_count() && *count < GPUS_MAX; i++) {
        ggml_backend_dev_t handle = ggml_backend_dev_get(i);
        if (ggml_backend_dev_type(handle) > GGML_BACKEND_DEVICE_TYPE_IGPU) continue;

        devices[*count] = describe(ops, handle);
        gpus[*count] = &devices[*count].gpu;
        ++*count;
    }

    for (uint32_t i = 0; i < *count; i++)
        for (uint32_t other = 0; other < *count; other++)
            if (gives_way(&devices[i], &devices[other])) devices[i].gpu.is_default = false;
    return true;
}

bool device_open(Gpu *gpu, Error *err) {
    Device *device = (Device *)gpu;
    if (device->stream) return true;

    device->stream = ggml_backend_dev_init(device->handle, NULL);
    if (!device->stream)
        return fail(err, "%s does not start; check its driver, or pass --device cpu", gpu->name);

    device->memory = ggml_backend_dev_buffer_type(device->handle);
    device->alignment = ggml_backend_buft_get_alignment(device->memory);
    CHECK(GPU_ALIGN % device->alignment == 0);

    gpu->chunk_bytes_max = ggml_backend_buft_get_max_size(device->memory);
    device->graph = graph_open(device, err);

    if (!device->graph) device_close(gpu);
    return device->graph != NULL;
}

void device_close(Gpu *gpu) {
    Device *device = (Device *)gpu;
    if (device->graph) graph_close(device->graph);
    if (device->stream) ggml_backend_free(device->stream);

    device->graph = NULL;
    device->stream = NULL;
}

size_t device_free_bytes(const Gpu *gpu) {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    ggml_backend_dev_memory(((const Device *)gpu)->handle, &free_bytes, &total_bytes);

    /* Some drivers subtract more than there is, and the difference wraps. */
    return free_bytes <= total_bytes ? free_bytes : 0;
}

void device_set_threads(Gpu *gpu, uint32_t count) {
    Device *device = (Device *)gpu;
    ggml_backend_set_n_threads_t set =
        (ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(
            ggml_backend_dev_backend_reg(device->handle), "ggml_backend_set_n_threads");
    if (set) set(device->stream, (int)count);
}
