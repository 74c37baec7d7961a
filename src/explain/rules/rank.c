#include "explain/rules/rank.h"

#include "model/block.h"

#define MXFP4_BYTES (17.0 / MXFP4_GROUP)

/* A gated feed-forward has three matrices, and three rows of its width alive at once. */
#define GATED_PARTS 3

bool rank_count_divides(const Shape *shape, uint32_t count) {
    uint32_t kv_heads = max_u32(shape->kv_head_count, 1);
    return shape->head_count % count == 0 && (kv_heads % count == 0 || count % kv_heads == 0);
}

static double kv_head_ways(const Shape *shape, uint32_t ways) {
    return min_u32(ways, max_u32(shape->kv_head_count, 1));
}

static double share_of_bundle(const double *divided, const Shape *shape, uint32_t ways) {
    return divided[DIVISION_EVEN] / ways + divided[DIVISION_KV_HEADS] / kv_head_ways(shape, ways) +
           divided[DIVISION_NONE];
}

static double mxfp4_bytes(const Shape *shape, uint32_t ways, Padding padding) {
    size_t width = round_up(shape->width, padding.width);
    size_t expert_width = round_up(divide_up(shape->experts.width, ways), padding.expert_width);
    return GATED_PARTS * MXFP4_BYTES * (double)(width * expert_width) *
           shape->experts.routing.expert_count;
}

static void add_mxfp4_layer(Rank *rank, uint32_t ways, const Mxfp4Kernels *kernels) {
    double stored = mxfp4_bytes(rank->shape, ways, (Padding){1, 1});
    Range padded = {mxfp4_bytes(rank->shape, ways, kernels->least),
                    mxfp4_bytes(rank->shape, ways, kernels->expected),
                    mxfp4_bytes(rank->shape, ways, kernels->most)};

    rank->padding = range_add(rank->padding, range_subtract(padded, range_of(stored)));
    rank->repacking = range_max(rank->repacking, range_scale(kernels->spike_layers, stored));
}

static void add_layer_weights(Rank *rank, const Stock *stock, const Setup *setup, const Card *card,
                              uint32_t layer) {
    const Shape *shape = rank->shape;
    uint32_t ways = setup_split(setup, KNOB_TENSOR_PARALLEL);
    double plain = share_of_bundle(stock->layers[layer].plain, shape, ways);
    double quantized = share_of_bundle(stock->layers[layer].quantized, shape, ways);

    /* On a checkpoint that is quantized already, the flag only names its format. */
    if (setup->quantizes_to_fp8 && quantized == 0 &&
        shape->quantization.encoding == ENCODING_PLAIN) {
        rank->unquantized += plain / 2;
        quantized = plain / 2;
        plain = 0;
    }
    rank->weights += plain * (setup->is_f32 ? 2 : 1) + quantized;

    if (shape->quantization.encoding == ENCODING_MXFP4 &&
        shape->layers[layer].ffn == &experts_block)
        add_mxfp4_layer(rank, ways, mxfp4_kernels_on(card->name));
    else
        rank->repacking =
            range_max(rank->repacking, range_scale(overheads.repack_layers, quantized));
}

static void add_layer_cache(Rank *rank, const Setup *setup, uint32_t layer) {
    const Shape *shape = rank->shape;
    const Block *mixer = shape->layers[layer].mixer;
    uint32_t ways = setup_split(setup, KNOB_TENSOR_PARALLEL);

    size_t plain_bytes = setup->is_f32 ? 4 : 2;
    CacheNeed need = mixer->cache_need(shape, layer, setup->cache_is_fp8 ? 1 : plain_bytes);

    if (mixer == &latent_block) { /* It has one head, so every rank holds all of it. */
        rank->token_bytes += (double)need.token_bytes;
    } else if (mixer != &attention_block || shape->layers[layer].window == 1) {
        rank->state_bytes += (double)need.sequence_bytes / ways;
    } else if (need.token_bytes > 0) {
        rank->token_bytes += (double)need.token_bytes / kv_head_ways(shape, ways);
    } else {
        rank->window = shape->layers[layer].window;
        rank->window_token_bytes +=
            (double)need.sequence_bytes / rank->window / kv_head_ways(shape, ways);
    }
}

/* The peak of a step is inside a feed-forward. Each chosen expert has a copy of its row. */
static void size_rows(Rank *rank, const Setup *setup) {
    const Shape *shape = rank->shape;
    double ways = setup_split(setup, KNOB_TENSOR_PARALLEL);
    double value_bytes = setup->is_f32 ? 4 : 2;

    double dense = GATED_PARTS * (double)shape->ffn_width / ways;
    double routed = shape->experts.routing.chosen_count *
                    (GATED_PARTS * (double)shape->experts.width / ways + shape->width);
    Range hidden = range_scale(overheads.hidden_copies, shape->width);

    rank->row_bytes = range_scale(range_add(range_of(fmax(dense, routed)), hidden), value_bytes);
    rank->expert_row_bytes = routed * value_bytes;
}

static double weights_outside_layers(const Rank *rank, const Stock *stock, LayerRange layers) {
    bool is_first = layers.first == 0;
    bool has_head = layers.end == rank->shape->layer_count && rank->samples;

    double bytes = is_first ? stock->embedding : 0;
    if (has_head) bytes += stock->head > 0 || is_first ? stock->head : stock->embedding;
    return bytes + (rank->has_vision ? stock->vision : 0);
}

Rank rank_of_layers(const Stock *stock, const Setup *setup, const Card *card, LayerRange layers) {
    const Shape *shape = &stock->subject.shape;
    Rank rank = {
        .shape = shape,
        .layer_count = layers.end - layers.first,
        .has_vision = stock->vision > 0 && !setup->skips_vision,
        .samples = !setup->pools && !shape->embeds,
    };
    size_rows(&rank, setup);

    rank.weights =
        weights_outside_layers(&rank, stock, layers) / setup_split(setup, KNOB_TENSOR_PARALLEL) +
        stock->rest;
    if (setup->is_f32) rank.weights *= 2;

    for (uint32_t layer = layers.first; layer < layers.end; layer++) {
        add_layer_weights(&rank, stock, setup, card, layer);
        add_layer_cache(&rank, setup, layer);
    }

    rank.weights = fmax(rank.weights - setup->offloaded_bytes, 0);
    return rank;
}

/* Layers that are left over go to the stages before the last, which has the head. */
static uint32_t stage_length(uint32_t layer_count, uint32_t stage_count, uint32_t stage) {
    uint32_t from_end = stage_count - 1 - stage;
    return layer_count / stage_count + (from_end >= 1 && from_end <= layer_count % stage_count);
}

Rank rank_of(const Stock *stock, const Setup *setup, const Card *card) {
    uint32_t layer_count = stock->subject.shape.layer_count;
    uint32_t stage_count = min_u32(setup_split(setup, KNOB_PIPELINE_PARALLEL), layer_count);
    LayerRange layers = {0};
    Rank fullest = {0};

    for (uint32_t stage = 0; stage == 0 || stage < stage_count; stage++) {
        layers =
            (LayerRange){layers.end, layers.end + stage_length(layer_count, stage_count, stage)};
        Rank rank = rank_of_layers(stock, setup, card, layers);
        if (rank.weights >= fullest.weights) fullest = rank;
    }
    return fullest;
}
