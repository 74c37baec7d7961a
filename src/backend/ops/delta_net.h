/* delta_net.h: the gated delta net, which stands in for attention with a state of fixed size.
 *
 * Queries, keys and values pass through a short causal convolution and SiLU, and queries and keys
 * are brought to unit length. Each value head then keeps a matrix S, and for each token does
 *
 *     S *= exp(-exp(log_rate) * softplus(step + step_bias))
 *     S += key ⊗ sigmoid(strength) * (value - Sᵀ key)
 *     out = norm(Sᵀ query / √key_dim) * silu(gate) */
#ifndef SNUG_BACKEND_OPS_DELTA_NET_H
#define SNUG_BACKEND_OPS_DELTA_NET_H

#include "backend/tensor.h"

/* A head's matrix is padded to whole strips of this many value dimensions. */
#define DELTA_NET_STRIP 16

typedef struct DeltaNetSizes {
    uint32_t key_head_count;
    uint32_t value_head_count; /* A multiple: neighbours share a query and a key. */
    uint32_t key_dim;
    uint32_t value_dim;
    uint32_t tap_count; /* Tokens that the convolution sees, the current one included. */
    bool is_tiled;      /* The value heads take the key heads in turn instead, as in GGUF. */
} DeltaNetSizes;

/* All zero where a stage has no such layer. */
typedef DeltaNetSizes DeltaNetBounds;

typedef struct DeltaNet {
    DeltaNetSizes sizes;
    Tensor taps;      /* [channels, tap_count], the oldest token's first. */
    Tensor log_rates; /* For each value head. */
    Tensor step_biases;
    Norm out_norm; /* On each head. */

    /* A store of slots: the matrices in F32, then the convolution's latest inputs in BF16. */
    Tensor state;
} DeltaNet;

typedef struct DeltaNetOps {
    /* A row of `qkvz` has all queries, keys, values and gates, and is overwritten. A row of
     * `controls` has each value head's strength, and then each one's step. */
    void (*run)(Backend *backend, Tensor out, Tensor qkvz, Tensor controls, const DeltaNet *net,
                const Batch *batch);
} DeltaNetOps;

static inline size_t delta_net_key_head(DeltaNetSizes sizes, size_t value_head) {
    if (sizes.is_tiled) return value_head % sizes.key_head_count;
    return value_head / (sizes.value_head_count / sizes.key_head_count);
}

static inline uint32_t delta_net_value_width(DeltaNetSizes sizes) {
    return sizes.value_head_count * sizes.value_dim;
}

/* What the convolution covers: the queries, keys and values. */
static inline uint32_t delta_net_channels(DeltaNetSizes sizes) {
    return 2 * sizes.key_head_count * sizes.key_dim + delta_net_value_width(sizes);
}

static inline size_t delta_net_matrix_bytes(DeltaNetSizes sizes) {
    return sizes.key_dim * round_up(sizes.value_dim, DELTA_NET_STRIP) * sizeof(float);
}

static inline size_t delta_net_history_bytes(DeltaNetSizes sizes) {
    return (size_t)(sizes.tap_count - 1) * delta_net_channels(sizes) * sizeof(uint16_t);
}

static inline size_t delta_net_slot_bytes(DeltaNetSizes sizes) {
    return sizes.value_head_count * delta_net_matrix_bytes(sizes) + delta_net_history_bytes(sizes);
}

#endif
