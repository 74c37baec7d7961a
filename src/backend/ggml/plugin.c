/* The one symbol that the plug-in exports. */
#include "backend/gpu/plugin.h"

#include "backend/ggml/ops.h"

static const GpuOps ops = {
    .backend =
        {
            GPU_LAYOUT_OPS,
            .write_matrix = gpu_write_matrix,
            .write_quantized = gpu_write_quantized,
            .write_vector = gpu_write_vector,
            .write_columns = gpu_write_columns,
            .embed = gpu_embed,
            .rope_angles = gpu_rope_angles,
            .norm = gpu_norm,
            .linear = gpu_linear,
            .linear_add = gpu_linear_add,
            .attend = gpu_attend,
            .copy_slot = gpu_copy_slot,
            .clear_rows = gpu_clear_rows,
            .select_rows = gpu_select_rows,
            .read_rows = gpu_read_rows,
            .write_rows = gpu_write_rows,
            .finish = gpu_finish,
            .experts = &gpu_experts_ops,
            .latent = &gpu_latent_ops,
            .delta_net = &gpu_delta_net_ops,
        },
    .open = device_open,
    .close = device_close,
    .free_bytes = device_free_bytes,
    .set_threads = device_set_threads,
    .reserve = region_reserve,
    .clear = region_clear,
    .release = region_release,
    .begin = graph_begin,
    .end = graph_end,
};

static bool list(Gpu **gpus, uint32_t *count, Error *err) {
    return devices_list(&ops, gpus, count, err);
}

__attribute__((visibility("default")))
const GpuPlugin snug_gpu_plugin = {SNUG_GPU_SOURCES, ggml_version, list};
