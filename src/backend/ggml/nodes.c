#include "backend/ggml/nodes.h"

/* Of Vulkan's kernels, only copies take every offset. */
static bool is_aligned(const Tile *tile, size_t offset) {
    return offset % ((const Device *)tile->stage->gpu)->alignment == 0;
}

Node node_at(Tile *tile, Tensor tensor, Window window) {
    Node node = ggml_new_tensor_3d(tile->nodes, window.type, (int64_t)window.columns,
                                   (int64_t)window.rows, (int64_t)max_size(window.depth, 1));
    if (window.stride) {
        node->nb[1] = window.stride;
        node->nb[2] = node->nb[1] * window.rows;
        node->nb[3] = node->nb[2] * (size_t)node->ne[2];
    }

    device_place(node, tensor, window.offset);
    return node;
}

Node node_vector(Tile *tile, Tensor vector) {
    return node_at(tile, vector, (Window){GGML_TYPE_F32, 0, vector.columns, .rows = 1});
}

static Window window_of(const Tile *tile, Tensor rows) {
    size_t offset = (size_t)tile->rows.first * rows.columns * sizeof(float);
    return (Window){GGML_TYPE_F32, offset, rows.columns, .rows = rows_count(tile->rows)};
}

Node node_rows(Tile *tile, Tensor rows) {
    Window window = window_of(tile, rows);
    Node node = node_at(tile, rows, window);
    return is_aligned(tile, window.offset) ? node : ggml_cont(tile->nodes, node);
}

Node node_heads(Tile *tile, Tensor rows, Heads heads) {
    Node node = ggml_new_tensor_3d(tile->nodes, GGML_TYPE_F32, (int64_t)heads.dim,
                                   (int64_t)heads.count, rows_count(tile->rows));
    node->nb[1] = (heads.stride ? heads.stride : heads.dim) * sizeof(float);
    node->nb[2] = rows.columns * sizeof(float);
    node->nb[3] = node->nb[2] * rows_count(tile->rows);

    size_t offset = window_of(tile, rows).offset + heads.first_column * sizeof(float);
    device_place(node, rows, offset);
    return is_aligned(tile, offset) ? node : ggml_cont(tile->nodes, node);
}

Node node_columns(Tile *tile, Node node, size_t first, size_t count) {
    if (count == (size_t)node->ne[0]) return node;

    Node view =
        ggml_view_4d(tile->nodes, node, (int64_t)count, node->ne[1], node->ne[2], node->ne[3],
                     node->nb[1], node->nb[2], node->nb[3], first * node->nb[0]);
    return ggml_cont(tile->nodes, view);
}

Node node_packed(Tile *tile, Node node) {
    return ggml_is_contiguous(node) ? node : ggml_cont(tile->nodes, node);
}

Node node_padded(Tile *tile, Node node, size_t columns) {
    int missing = (int)((int64_t)columns - node->ne[0]);
    return missing == 0 ? node : ggml_pad(tile->nodes, node_packed(tile, node), missing, 0, 0, 0);
}

Node node_norm(Tile *tile, Node node, const Norm *norm) {
    if (!norm || !tensor_exists(norm->weight)) return node;

    Node normed = ggml_rms_norm(tile->nodes, node, norm->epsilon);
    return ggml_mul(tile->nodes, normed, node_vector(tile, norm->weight));
}

static Node positions(Tile *tile, const Batch *batch) {
    uint32_t count = rows_count(tile->rows);
    Input input = graph_input(tile, (InputKey){.kind = INPUT_POSITIONS}, GGML_TYPE_I32, count, 1);

    for (uint32_t i = 0; input.is_new && i < count; i++)
        ((uint32_t *)input.values)[i] = batch_position(batch, tile->rows.first + i);
    return input.node;
}

/* With a base of one, ggml's angle is the position over a pair's divisor, which `angles` holds. */
Node node_rotate(Tile *tile, Node node, Tensor angles, const Batch *batch, bool interleaves) {
    Node divisors =
        node_at(tile, angles, (Window){GGML_TYPE_F32, 0, angles.columns / 2, .rows = 1});
    int mode = interleaves ? GGML_ROPE_TYPE_NORMAL : GGML_ROPE_TYPE_NEOX;

    /* The context and the two counts of turns are YaRN's, which a blend of zero switches off. */
    return ggml_rope_ext(tile->nodes, node, positions(tile, batch), divisors, (int)angles.columns,
                         mode, 1, 1, 1, 0, tile->stage->rope_scale, 1, 1);
}

Node node_exact(Node node) {
#ifdef SNUG_GGML_HAS_PREC_SET_ACC
    ggml_prec_set_acc(node, GGML_PREC_F32);
#else
    (node->op == GGML_OP_MUL_MAT ? ggml_mul_mat_set_prec
                                 : ggml_flash_attn_ext_set_prec)(node, GGML_PREC_F32);
#endif
    return node;
}

void node_store(Tile *tile, Tensor out, Node value) {
    const Device *device = (const Device *)tile->stage->gpu;
    Window window = window_of(tile, out);
    CHECK((size_t)ggml_nelements(value) == window.columns * window.rows);

    /* A kernel writes straight to `out`, unless it wants room past its result. */
    Node result = value->op == GGML_OP_RESHAPE ? value->src[0] : value;
    if (!result->view_src && !result->data && is_aligned(tile, window.offset) &&
        ggml_backend_buft_get_alloc_size(device->memory, result) == ggml_nbytes(result))
        device_place(result, out, window.offset);
    else
        ggml_cpy(tile->nodes, value, node_at(tile, out, window));
}
