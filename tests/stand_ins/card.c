/* Preloaded, this makes ggml's CPU device a card with memory of its own, and logs each buffer.
 *   CARD_BYTES        its size
 *   CARD_CHUNK_BYTES  its largest buffer
 *   CARD_POOL_BYTES   what its kernels take for themselves once they have run
 *   CARD_LACKS        an op that it has no kernel for
 *   CARD_NO_LOOKUPS   set, to lack the lookup of quantized rows
 *   CARD_MISCOMPUTES  set, to scale attention's scores wrongly */
#include <dlfcn.h>
#include <ggml-backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static size_t buffer_bytes;
static size_t pool_bytes;

static size_t setting(const char *name, size_t usual) {
    return getenv(name) ? strtoull(getenv(name), NULL, 10) : usual;
}

static bool is_card(ggml_backend_dev_t device) {
    return strcmp(ggml_backend_dev_name(device), "CPU") == 0;
}

void ggml_backend_dev_memory(ggml_backend_dev_t device, size_t *free_bytes, size_t *total) {
    REAL(ggml_backend_dev_memory)(device, free_bytes, total);
    if (!is_card(device)) return;

    *total = setting("CARD_BYTES", (size_t)2 << 30);
    *free_bytes = *total - buffer_bytes - pool_bytes;
}

void ggml_backend_dev_get_props(ggml_backend_dev_t device, struct ggml_backend_dev_props *props) {
    REAL(ggml_backend_dev_get_props)(device, props);
    if (!is_card(device)) return;

    props->name = "Card0";
    props->type = GGML_BACKEND_DEVICE_TYPE_GPU;
    props->device_id = "0000:c1:00.0";
    ggml_backend_dev_memory(device, &props->memory_free, &props->memory_total);
}

size_t ggml_backend_buft_get_max_size(ggml_backend_buffer_type_t type) {
    return setting("CARD_CHUNK_BYTES", REAL(ggml_backend_buft_get_max_size)(type));
}

ggml_backend_buffer_t ggml_backend_buft_alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
    if (ggml_backend_buft_is_host(type)) {
        fprintf(stderr, "card: a buffer of %zu\n", size);
        buffer_bytes += size;
    }
    return REAL(ggml_backend_buft_alloc_buffer)(type, size);
}

void ggml_backend_buffer_free(ggml_backend_buffer_t buffer) {
    if (buffer && ggml_backend_buffer_is_host(buffer)) {
        buffer_bytes -= ggml_backend_buffer_get_size(buffer);
        pool_bytes = 0;
    }
    REAL(ggml_backend_buffer_free)(buffer);
}

bool ggml_backend_dev_supports_op(ggml_backend_dev_t device, const struct ggml_tensor *op) {
    const char *lacking = getenv("CARD_LACKS");
    if (lacking && strcmp(ggml_op_desc(op), lacking) == 0) return false;

    bool looks_up_blocks = op->op == GGML_OP_GET_ROWS && ggml_is_quantized(op->src[0]->type);
    if (looks_up_blocks && getenv("CARD_NO_LOOKUPS")) return false;
    return REAL(ggml_backend_dev_supports_op)(device, op);
}

enum ggml_status ggml_backend_graph_compute(ggml_backend_t backend, struct ggml_cgraph *graph) {
    pool_bytes = setting("CARD_POOL_BYTES", 0);

    for (int i = 0; getenv("CARD_MISCOMPUTES") && i < ggml_graph_n_nodes(graph); i++) {
        struct ggml_tensor *node = ggml_graph_node(graph, i);
        float scale;
        memcpy(&scale, node->op_params, sizeof scale);
        scale *= 1.1F;
        if (node->op == GGML_OP_FLASH_ATTN_EXT) memcpy(node->op_params, &scale, sizeof scale);
    }
    return REAL(ggml_backend_graph_compute)(backend, graph);
}
