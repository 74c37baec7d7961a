#include "backend/ggml/graph.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"

/* Nodes, views and leaves together. A graph that comes near the limit is run, and a new one begun.
 */
#define GRAPH_TENSORS 16384
#define TILE_TENSORS_MAX 512

/* A quarter of a stage's budget is for inputs, and the host holds a copy of that. */
#define INPUT_SHARE 4
#define MIRROR_BYTES (GPU_BUDGET_BYTES / INPUT_SHARE)

#define SHARED_INPUTS_MAX 512
#define REHEARSED_MAX 1024

typedef struct InputName {
    InputKey key;
    Rows rows;
    uint32_t bytes;
} InputName;

typedef struct SharedInput {
    InputName name;
    size_t offset;
} SharedInput;

struct Graph {
    Device *device;
    Arena memory; /* The mirror, and then ggml's records. */

    struct ggml_context *nodes;
    struct ggml_cgraph *recorded;
    Tensor workspace; /* Of the stage that is recording. */

    uint8_t *mirror;
    size_t input_bytes;
    bool lacks_input_room;
    SharedInput shared[SHARED_INPUTS_MAX];
    uint32_t shared_count;

    GpuMode mode;
    uint64_t rehearsed[REHEARSED_MAX];
    uint32_t rehearsed_count;
    bool has_fault;
    Error fault;
};

static void start_afresh(Graph *graph) {
    ggml_reset(graph->nodes);
    graph->recorded = ggml_new_graph_custom(graph->nodes, GRAPH_TENSORS, false);
    graph->input_bytes = 0;
    graph->shared_count = 0;
}

Graph *graph_open(Device *device, Error *err) {
    size_t record_bytes =
        GRAPH_TENSORS * ggml_tensor_overhead() + ggml_graph_overhead_custom(GRAPH_TENSORS, false);

    Arena memory;
    if (!arena_reserve(&memory, MIRROR_BYTES + record_bytes + 2 * sizeof(Graph), err)) return NULL;

    Graph *graph = arena_take(&memory, 1, sizeof *graph);
    graph->device = device;
    graph->mirror = arena_take(&memory, 1, MIRROR_BYTES);
    graph->nodes = ggml_init((struct ggml_init_params){
        .mem_size = record_bytes,
        .mem_buffer = arena_take(&memory, 1, record_bytes),
        .no_alloc = true,
    });
    graph->memory = memory;

    CHECK(graph->nodes);
    start_afresh(graph);
    return graph;
}

void graph_close(Graph *graph) {
    Arena memory = graph->memory;
    ggml_free(graph->nodes);
    arena_release(&memory);
}

/* Ops cannot fail, so a device that is lost in real work ends the program. */
static void keep_fault(Graph *graph, const Error *fault) {
    if (graph->mode == GPU_RUNS) {
        fprintf(stderr, "snug: %s\n", fault->message);
        _Exit(EXIT_FAILURE);
    }

    if (!graph->has_fault) graph->fault = *fault;
    graph->has_fault = true;
}

static void compute(Graph *graph) {
    if (graph->input_bytes > 0)
        device_write(graph->workspace, 0, graph->mirror, graph->input_bytes);

    enum ggml_status status = ggml_backend_graph_compute(graph->device->stream, graph->recorded);
    if (status == GGML_STATUS_SUCCESS) return;

    Error fault;
    error_set(&fault, ERROR_FAILED, "%s failed to run a step (%s); try snug check --self-test",
              graph->device->gpu.name, ggml_status_to_string(status));
    keep_fault(graph, &fault);
}

static bool run(Graph *graph) {
    bool is_real = graph->mode != GPU_DRY_RUNS && !graph->has_fault;

    if (is_real && ggml_graph_n_nodes(graph->recorded) > 0) compute(graph);
    if (ggml_get_first_tensor(graph->nodes)) start_afresh(graph);
    return is_real;
}

bool graph_finish(Backend *backend) {
    return run(device_of(backend)->graph);
}

void graph_begin(Gpu *gpu, GpuMode mode) {
    Graph *graph = ((Device *)gpu)->graph;
    run(graph);

    graph->mode = mode;
    graph->rehearsed_count = 0;
}

bool graph_end(Gpu *gpu, Error *err) {
    Graph *graph = ((Device *)gpu)->graph;
    graph_begin(gpu, GPU_RUNS);
    if (!graph->has_fault) return true;

    *err = graph->fault;
    graph->has_fault = false;
    return false;
}

Arena graph_staging(Backend *backend) {
    graph_finish(backend);
    return (Arena){.base = device_of(backend)->graph->mirror, .size = MIRROR_BYTES};
}

/* Inputs. */

static size_t input_room(const GpuBackend *stage) {
    return stage->budget_bytes / INPUT_SHARE;
}

size_t graph_room(Backend *backend) {
    const GpuBackend *stage = (const GpuBackend *)backend;
    return stage->workspace.stride - input_room(stage);
}

static const SharedInput *find_input(const Graph *graph, const InputName *name) {
    if (name->key.kind == INPUT_UNSHARED) return NULL;

    for (const SharedInput *at = graph->shared; at < graph->shared + graph->shared_count; at++)
        if (at->name.rows.first == name->rows.first && memcmp(&at->name, name, sizeof *name) == 0)
            return at;
    return NULL;
}

Input graph_input(Tile *tile, InputKey key, enum ggml_type type, size_t columns, size_t rows) {
    Graph *graph = tile->graph;
    Input input = {.node = ggml_new_tensor_2d(tile->nodes, type, (int64_t)columns, (int64_t)rows)};
    size_t bytes = ggml_nbytes(input.node);

    InputName name = {key, tile->rows, (uint32_t)min_size(bytes, UINT32_MAX)};
    const SharedInput *known = find_input(graph, &name);
    size_t offset = known ? known->offset : round_up(graph->input_bytes, GPU_ALIGN);

    if (offset + bytes > input_room(tile->stage)) {
        graph->lacks_input_room = true;
        return input;
    }

    device_place(input.node, graph->workspace, offset);
    input.values = graph->mirror + offset;
    input.is_new = !known;
    if (known) return input;

    graph->input_bytes = offset + bytes;
    if (key.kind != INPUT_UNSHARED && graph->shared_count < SHARED_INPUTS_MAX)
        graph->shared[graph->shared_count++] = (SharedInput){name, offset};
    return input;
}

/* Tiles. A tile's tensors are those that follow its mark. */

static Node next(const Graph *graph, Node node) {
    return ggml_get_next_tensor(graph->nodes, node);
}

static bool place_temporaries(Graph *graph, const GpuBackend *stage, Node mark) {
    size_t offset = input_room(stage);

    for (Node node = next(graph, mark); node; node = next(graph, node)) {
        if (node->view_src) {
            node->buffer = node->view_src->buffer;
            node->data = (uint8_t *)node->view_src->data + node->view_offs;
        } else if (!node->data) {
            size_t bytes = ggml_backend_buft_get_alloc_size(graph->device->memory, node);
            if (offset + bytes > graph->workspace.stride) return false;

            device_place(node, graph->workspace, offset);
            offset = round_up(offset + bytes, GPU_ALIGN);
        }
    }
    return true;
}

static void refuse_lacking(Graph *graph, const char *name, Node mark) {
    const Device *device = graph->device;

    for (Node node = next(graph, mark); node; node = next(graph, node)) {
        if (!node->src[0] || ggml_backend_dev_supports_op(device->handle, node)) continue;

        /* Attention's kernels go by the type of the keys. */
        Node operand = node->src[node->op == GGML_OP_FLASH_ATTN_EXT ? 1 : 0];
        Error fault;
        error_set(&fault, ERROR_FAILED,
                  "%s cannot run %s: its ggml has no %s for %s of %s, in rows of %lld",
                  device->gpu.name, name, ggml_op_desc(node), size_text(ggml_nbytes(operand)).text,
                  ggml_type_name(operand->type), (long long)operand->ne[0]);
        keep_fault(graph, &fault);
    }
}

/* Remembers the tile too. */
static bool was_rehearsed(Graph *graph, Node mark) {
    uint64_t hash = 0;
    for (Node node = next(graph, mark); node; node = next(graph, node)) {
        hash = hash_mix(hash_mix(hash ^ node->op) ^ node->type);
        for (size_t i = 0; i < GGML_MAX_DIMS; i++) hash = hash_mix(hash ^ (uint64_t)node->ne[i]);
    }

    for (uint32_t i = 0; i < graph->rehearsed_count; i++)
        if (graph->rehearsed[i] == hash) return true;

    if (graph->rehearsed_count < REHEARSED_MAX) graph->rehearsed[graph->rehearsed_count++] = hash;
    return false;
}

static void keep_tile(Graph *graph, const char *name, Node mark) {
    if (graph->mode != GPU_RUNS) {
        if (was_rehearsed(graph, mark)) return;
        refuse_lacking(graph, name, mark);
    }

    for (Node node = next(graph, mark); node; node = next(graph, node))
        if (node->op != GGML_OP_NONE) ggml_build_forward_expand(graph->recorded, node);
}

static bool try_tile(Tile *tile, const char *name, TileBuilder *build, const void *job) {
    Graph *graph = tile->graph;
    size_t left = ggml_get_mem_size(graph->nodes) - ggml_used_mem(graph->nodes);
    if (left < TILE_TENSORS_MAX * ggml_tensor_overhead()) run(graph);

    bool had_inputs = graph->input_bytes > 0;
    Node mark = ggml_new_tensor_1d(graph->nodes, GGML_TYPE_I8, 0);
    graph->lacks_input_room = false;
    build(tile, job);

    if (graph->lacks_input_room) {
        run(graph);
        return had_inputs && try_tile(tile, name, build, job);
    }
    if (!place_temporaries(graph, tile->stage, mark)) return false;

    keep_tile(graph, name, mark);
    return true;
}

void graph_record(Backend *backend, const char *name, Rows rows, TileBuilder *build,
                  const void *job) {
    Graph *graph = device_of(backend)->graph;
    Tile tile = {graph, graph->nodes, (const GpuBackend *)backend, {rows.first, rows.first}};

    Tensor workspace = tile.stage->workspace;
    if (workspace.data != graph->workspace.data || workspace.offset != graph->workspace.offset)
        run(graph);
    graph->workspace = workspace;

    for (uint32_t count = rows_count(rows); tile.rows.first < rows.end && !graph->has_fault;) {
        tile.rows.end = min_u32(rows.end, tile.rows.first + count);

        if (try_tile(&tile, name, build, job)) {
            tile.rows.first = tile.rows.end;
        } else if (rows_count(tile.rows) > 1) {
            count = (uint32_t)divide_up(rows_count(tile.rows), 2);
        } else {
            Error fault;
            error_set(&fault, ERROR_FAILED,
                      "%s cannot run %s: one token of it needs more than the %s of scratch, which "
                      "a lower --max-model-len or --max-total-tokens may mend",
                      graph->device->gpu.name, name, size_text(workspace.stride).text);
            keep_fault(graph, &fault);
        }
    }
}
