#include "backend/cpu/delta_net/convolution.h"

_Static_assert(DELTA_NET_STRIP == PANEL_WIDTH, "the SwiGLU kernel takes one strip");

Convolver convolver_layout(Arena *arena, DeltaNetSizes sizes) {
    size_t width = round_up(max_u32(sizes.key_dim, sizes.value_dim), DELTA_NET_STRIP);

    Convolver convolver = {.width = width};
    convolver.taps = arena_take(arena, sizes.tap_count, width * sizeof(float));
    convolver.inputs = arena_take(arena, sizes.tap_count + TILE_TOKENS, width * sizeof(uint16_t));
    convolver.outputs = arena_take(arena, TILE_TOKENS, width * sizeof(float));
    return convolver;
}

/* Row `index` of a slot's history, which is [tap_count - 1, channels] and starts with the oldest.
 */
static uint16_t *history_row(const DeltaNet *net, uint32_t slot, size_t index) {
    size_t offset =
        slot * net->state.stride + net->sizes.value_head_count * delta_net_matrix_bytes(net->sizes);
    uint16_t *history = (uint16_t *)net->state.data + offset / sizeof *history;

    return history + index * delta_net_channels(net->sizes);
}

static void transpose_taps(const Convolver *convolver, const DeltaNet *net, Channels channels) {
    size_t tap_count = net->sizes.tap_count;
    const float *stored = (const float *)net->taps.data + channels.first * tap_count;

    for (size_t tap = 0; tap < tap_count; tap++)
        for (size_t i = 0; i < channels.count; i++)
            convolver->taps[tap * convolver->width + i] = stored[i * tap_count + tap];
}

/* The tile's own inputs are rounded as the history's are, so a token cannot tell them apart. */
static void gather_inputs(const Convolver *convolver, const Kernels *kernels, const DeltaNet *net,
                          Tensor in, Span tile, Channels channels) {
    size_t kept = net->sizes.tap_count - 1;
    size_t bytes = channels.count * sizeof(uint16_t);

    for (size_t i = 0; i < tile.row_count; i++)
        kernels->to_bf16(convolver->inputs + (kept + i) * convolver->width,
                         row_at(in, tile.first_row + i) + channels.first, channels.count);

    for (size_t i = 0; i < kept; i++) {
        uint16_t *history = history_row(net, tile.slot, i) + channels.first;
        if (tile.first_position == 0) memset(history, 0, bytes);

        memcpy(convolver->inputs + i * convolver->width, history, bytes);
    }

    for (size_t i = 0; i < kept; i++)
        memcpy(history_row(net, tile.slot, i) + channels.first,
               convolver->inputs + (tile.row_count + i) * convolver->width, bytes);
}

static void sum_taps(const Convolver *convolver, size_t token, size_t tap_count, size_t count) {
    float *restrict out = convolver->outputs + token * convolver->width;
    memset(out, 0, convolver->width * sizeof *out);

    for (size_t tap = 0; tap < tap_count; tap++) {
        const float *weights = convolver->taps + tap * convolver->width;
        const uint16_t *inputs = convolver->inputs + (token + tap) * convolver->width;
        for (size_t i = 0; i < count; i++) out[i] += weights[i] * bf16_to_float(inputs[i]);
    }
}

void convolve(const Convolver *convolver, const Kernels *kernels, const DeltaNet *net, Tensor in,
              Span tile, Channels channels) {
    transpose_taps(convolver, net, channels);
    gather_inputs(convolver, kernels, net, in, tile, channels);

    float ones[DELTA_NET_STRIP];
    for (size_t i = 0; i < DELTA_NET_STRIP; i++) ones[i] = 1;

    for (size_t token = 0; token < tile.row_count; token++) {
        sum_taps(convolver, token, net->sizes.tap_count, channels.count);

        float *out = convolver->outputs + token * convolver->width;
        for (size_t i = 0; i < channels.count; i += DELTA_NET_STRIP)
            kernels->swiglu(out + i, out + i, ones);
    }
}
