/* graph.h: records ops as a ggml graph, and runs it when a result is wanted or it is full.
 *
 * ggml's graph allocator is not used, since it grows. An op reads and writes the tensors that the
 * layout gave it, and its temporaries lie in the workspace, which the next op takes over. Where
 * they do not fit, the op is recorded again in tiles of fewer rows. */
#ifndef SNUG_BACKEND_GGML_GRAPH_H
#define SNUG_BACKEND_GGML_GRAPH_H

#include "backend/ggml/device.h"

typedef struct ggml_tensor *Node;

/* Half-open. */
typedef struct Rows {
    uint32_t first;
    uint32_t end;
} Rows;

static inline uint32_t rows_count(Rows rows) {
    return rows.end - rows.first;
}

/* Some rows of an op. Every node that is made in `nodes` runs, in the order that it was made. */
typedef struct Tile {
    Graph *graph;
    struct ggml_context *nodes;
    const GpuBackend *stage;
    Rows rows;
} Tile;

/* It may be called again for the same rows, so it does nothing but make nodes and inputs. */
typedef void TileBuilder(Tile *tile, const void *job);

Graph *graph_open(Device *device, Error *err);
void graph_close(Graph *graph);

void graph_begin(Gpu *gpu, GpuMode mode);
bool graph_end(Gpu *gpu, Error *err);

/* `name` is for refusals: "attention". */
void graph_record(Backend *backend, const char *name, Rows rows, TileBuilder *build,
                  const void *job);

/* Runs what was recorded, and waits for it. False if there are no results, as in a dry run. */
bool graph_finish(Backend *backend);

/* Host memory for loading, which is free whenever nothing is recorded. */
Arena graph_staging(Backend *backend);

/* The most that the temporaries of one tile may take. */
size_t graph_room(Backend *backend);

/* Inputs come from the host: tokens, positions, masks. Layers share the one that has a key. */
typedef enum InputKind {
    INPUT_UNSHARED,
    INPUT_POSITIONS,
    INPUT_SLOTS,
    INPUT_SIGHT,
    INPUT_CACHE_ROWS,
    INPUT_PAGES,
    INPUT_MASK,
    INPUT_TOKEN_ROWS,
    INPUT_SCORE_MASK,
    INPUT_ZERO_MASK,
} InputKind;

/* With the tile's rows, the input's type and shape. */
typedef struct InputKey {
    InputKind kind;
    uint32_t window;
    uint32_t ring_pages;
} InputKey;

typedef struct Input {
    Node node;
    void *values; /* NULL where there was no room: the tile will be tried again. */
    bool is_new;  /* The caller is to fill `values`. */
} Input;

Input graph_input(Tile *tile, InputKey key, enum ggml_type type, size_t columns, size_t rows);

#endif
