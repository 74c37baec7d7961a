/* The gated delta net. ggml's has square states, so keys and values are padded to one size. */
#include <math.h>

#include "backend/ggml/ops.h"

#define LENGTH_EPSILON 1e-6F

typedef struct DeltaNetJob {
    Tensor out;
    Tensor qkvz;
    Tensor controls;
    const DeltaNet *net;
    const Batch *batch;
    uint32_t dim;
    uint32_t slot; /* For clearing. */
} DeltaNetJob;

/* A tile is either some rows of one sequence, or one row each of several. */
typedef struct Sequences {
    int64_t count;
    int64_t length;
    Node slots;
} Sequences;

static Sequences sequences_of(Tile *tile, const Batch *batch) {
    Rows rows = tile->rows;
    bool are_streams = span_at(batch, rows.first)->row_count == 1;
    uint32_t count = are_streams ? rows_count(rows) : 1;

    Input slots = graph_input(tile, (InputKey){.kind = INPUT_SLOTS}, GGML_TYPE_I32, count, 1);
    for (uint32_t i = 0; slots.is_new && i < count; i++)
        ((uint32_t *)slots.values)[i] = span_at(batch, rows.first + i)->slot;
    return (Sequences){count, are_streams ? 1 : rows_count(rows), slots.node};
}

static size_t matrix_floats(const DeltaNetJob *job) {
    return (size_t)job->dim * job->dim * job->net->sizes.value_head_count;
}

/* Gives [channels, length, sequences], and keeps the latest inputs. */
static Node convolve(Tile *tile, const DeltaNetJob *job, Sequences sequences) {
    struct ggml_context *nodes = tile->nodes;
    const DeltaNet *net = job->net;
    size_t channels = delta_net_channels(net->sizes);
    size_t kept = net->sizes.tap_count - 1;

    Node inputs = node_packed(tile, node_heads(tile, job->qkvz, (Heads){0, channels, .count = 1}));
    inputs = ggml_reshape_3d(nodes, inputs, inputs->ne[0], sequences.length, sequences.count);
    inputs = ggml_cont(nodes, ggml_transpose(nodes, inputs));

    if (kept > 0) {
        Window window = {GGML_TYPE_BF16, matrix_floats(job) * sizeof(float), kept * channels,
                         net->state.rows, .stride = net->state.stride};
        Node histories = node_at(tile, net->state, window);

        Node history = ggml_get_rows(nodes, histories, sequences.slots);
        Node past = ggml_reshape_3d(nodes, history, (int64_t)kept, inputs->ne[1], sequences.count);
        inputs = ggml_concat(nodes, past, inputs, 0);

        Node latest = node_columns(tile, inputs, (size_t)sequences.length, kept);
        ggml_set_rows(nodes, histories, ggml_reshape(nodes, latest, history), sequences.slots);
    }

    Node taps = node_at(tile, net->taps, (Window){GGML_TYPE_F32, 0, kept + 1, .rows = channels});
    return ggml_silu(nodes, ggml_ssm_conv(nodes, inputs, taps));
}

/* [dim, heads, rows] of the convolution's output. */
static Node mixed_heads(Tile *tile, Node mixed, Heads heads) {
    Node columns = node_columns(tile, mixed, heads.first_column, heads.dim * heads.count);
    return ggml_reshape_3d(tile->nodes, columns, (int64_t)heads.dim, (int64_t)heads.count,
                           rows_count(tile->rows));
}

/* Queries or keys of length `length`. */
static Node unit_heads(Tile *tile, const DeltaNetJob *job, Node heads, float length) {
    struct ggml_context *nodes = tile->nodes;
    DeltaNetSizes sizes = job->net->sizes;
    float dim = (float)sizes.key_dim;

    heads =
        ggml_scale(nodes, ggml_rms_norm(nodes, heads, LENGTH_EPSILON / dim), length / sqrtf(dim));
    heads = node_padded(tile, heads, job->dim);
    if (sizes.is_tiled || sizes.key_head_count == sizes.value_head_count) return heads;

    /* ggml's value heads take the key heads in turn, so neighbours need copies. */
    heads = ggml_reshape_4d(nodes, heads, job->dim, 1, heads->ne[1], heads->ne[2]);
    return ggml_repeat_4d(nodes, heads, job->dim, sizes.value_head_count / sizes.key_head_count,
                          heads->ne[2], heads->ne[3]);
}

static Node log_decays(Tile *tile, const DeltaNetJob *job) {
    struct ggml_context *nodes = tile->nodes;
    size_t count = job->net->sizes.value_head_count;

    Node steps =
        node_packed(tile, node_heads(tile, job->controls, (Heads){count, count, .count = 1}));
    steps = ggml_softplus(nodes, ggml_add(nodes, steps, node_vector(tile, job->net->step_biases)));

    Node rates = ggml_scale(nodes, ggml_exp(nodes, node_vector(tile, job->net->log_rates)), -1);
    return ggml_mul(nodes, steps, rates);
}

enum {
    QUERIES,
    KEYS,
    VALUES,
    DECAYS,
    STRENGTHS,
    OPERAND_COUNT
};

/* Gives [dim, heads, rows], and keeps the new states. */
static Node recur(Tile *tile, const DeltaNetJob *job, Sequences sequences, Node *in) {
    struct ggml_context *nodes = tile->nodes;
    Tensor store = job->net->state;
    int64_t heads = job->net->sizes.value_head_count;
    int64_t shared_heads = job->net->sizes.is_tiled ? job->net->sizes.key_head_count : heads;

    for (int i = 0; i < OPERAND_COUNT; i++)
        in[i] =
            ggml_reshape_4d(nodes, in[i], i < DECAYS ? job->dim : 1,
                            i < VALUES ? shared_heads : heads, sequences.length, sequences.count);

    Window window = {GGML_TYPE_F32, 0, matrix_floats(job), store.rows, .stride = store.stride};
    Node all = node_at(tile, store, window);
    Node states = ggml_get_rows(nodes, all, sequences.slots);

#ifdef SNUG_GGML_COUNTS_SNAPSHOTS
    Node result = ggml_gated_delta_net(
        nodes, in[QUERIES], in[KEYS], in[VALUES], in[DECAYS], in[STRENGTHS],
        ggml_reshape_4d(nodes, states, job->dim, job->dim, heads, sequences.count), 1);
#else
    Node result =
        ggml_gated_delta_net(nodes, in[QUERIES], in[KEYS], in[VALUES], in[DECAYS], in[STRENGTHS],
                             ggml_reshape_3d(nodes, states, states->ne[0], 1, sequences.count));
#endif

    /* The new states follow the outputs. */
    Node after = ggml_view_2d(nodes, result, states->ne[0], sequences.count, states->nb[1],
                              ggml_nbytes(in[VALUES]));
    ggml_set_rows(nodes, all, after, sequences.slots);
    return ggml_view_3d(nodes, result, job->dim, heads, rows_count(tile->rows), in[VALUES]->nb[1],
                        in[VALUES]->nb[2], 0);
}

static void build_delta_net(Tile *tile, const void *context) {
    const DeltaNetJob *job = context;
    DeltaNetSizes sizes = job->net->sizes;
    size_t key_width = (size_t)sizes.key_dim * sizes.key_head_count;

    Heads queries = {0, sizes.key_dim, .count = sizes.key_head_count};
    Heads keys = {key_width, sizes.key_dim, .count = sizes.key_head_count};
    Heads values = {2 * key_width, sizes.value_dim, .count = sizes.value_head_count};
    Heads gates = {delta_net_channels(sizes), sizes.value_dim, .count = sizes.value_head_count};
    Heads strengths = {0, sizes.value_head_count, .count = 1};

    Sequences sequences = sequences_of(tile, job->batch);
    Node mixed = convolve(tile, job, sequences);

    /* ggml divides by the root of the padded size. */
    float query_length = sqrtf((float)job->dim / (float)sizes.key_dim);
    Node in[OPERAND_COUNT];
    in[QUERIES] = unit_heads(tile, job, mixed_heads(tile, mixed, queries), query_length);
    in[KEYS] = unit_heads(tile, job, mixed_heads(tile, mixed, keys), 1);
    in[VALUES] = node_padded(tile, mixed_heads(tile, mixed, values), job->dim);
    in[DECAYS] = log_decays(tile, job);
    in[STRENGTHS] =
        ggml_sigmoid(tile->nodes, node_packed(tile, node_heads(tile, job->controls, strengths)));

    Node out = node_columns(tile, recur(tile, job, sequences, in), 0, sizes.value_dim);
    out = node_norm(tile, out, &job->net->out_norm);

    Node opened = node_packed(tile, node_heads(tile, job->qkvz, gates));
    node_store(tile, job->out, ggml_swiglu_split(tile->nodes, opened, out));
}

/* Zeros in F32 are zeros in BF16 too. */
static void build_clearing(Tile *tile, const void *context) {
    const DeltaNetJob *job = context;
    Tensor store = job->net->state;
    Window slot = {GGML_TYPE_F32, job->slot * store.stride, store.stride / sizeof(float),
                   .rows = 1};

    ggml_fill_inplace(tile->nodes, node_at(tile, store, slot), 0);
}

static Rows next_group(const Batch *batch, uint32_t first) {
    Rows rows = {first, first + span_at(batch, first)->row_count};
    if (rows_count(rows) > 1) return rows;

    while (rows.end < batch->row_count && span_at(batch, rows.end)->row_count == 1) rows.end++;
    return rows;
}

static void run(Backend *backend, Tensor out, Tensor qkvz, Tensor controls, const DeltaNet *net,
                const Batch *batch) {
    uint32_t dim = gpu_pad(PADDED_STATE, max_u32(net->sizes.key_dim, net->sizes.value_dim));
    DeltaNetJob job = {out, qkvz, controls, net, batch, .dim = dim};

    for (const Span *span = batch->spans; span < batch->spans + batch->span_count; span++) {
        CHECK(span->slot < net->state.rows);
        job.slot = span->slot;
        if (span->first_position == 0)
            graph_record(backend, "the delta net", (Rows){0, 1}, build_clearing, &job);
    }

    for (Rows rows = {0, 0}; rows.end < batch->row_count;) {
        rows = next_group(batch, rows.end);
        graph_record(backend, "the delta net", rows, build_delta_net, &job);
    }
}

const DeltaNetOps gpu_delta_net_ops = {run};
