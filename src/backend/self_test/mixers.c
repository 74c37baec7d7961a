/* The cases for ops that keep a state: each runs three sequences through a few steps. */
#include <math.h>

#include "backend/self_test/rig.h"

#define PAGE_COUNT 64
#define SLOT_COUNT 4
#define CONTEXT 384
#define TOP_K 256

#define EIGHT_BITS 0x1
#define EXTRAS 0x2 /* Norms, sinks, gates and a partial RoPE. */
#define WINDOWED 0x4
#define RING 0x8
#define SPARSE 0x10

/* Pages in order can be viewed, and pages far apart are copied. */
static const uint32_t pages[RIG_SPANS_MAX][CONTEXT / KV_PAGE_TOKENS] = {
    {63, 1, 40, 2}, {10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21}, {0}};

/* The rows of each sequence in each step. Before the last, the first sequence changes its slot. */
static const uint32_t steps[][RIG_SPANS_MAX] = {{70, 290, 5}, {1, 1, 1}, {0, 1, 0}, {3, 40, 1}};

typedef struct Script {
    uint32_t step;
    uint32_t lengths[RIG_SPANS_MAX];
    Span spans[RIG_SPANS_MAX];
    uint32_t row_spans[RIG_ROWS_MAX];
    Batch batch;

    Tensor slots; /* If the op has any. */
    Tensor frequencies;
    Tensor angles;
} Script;

static Script script_of(Rig *rig, Tensor slots, uint32_t rope_dims) {
    Script script = {.slots = slots};
    if (rope_dims == 0) return script;

    script.frequencies = rig_vector(rig, rope_dims / 2, 0.3F, 0.29F);
    script.angles = rig_rows(rig, RIG_ROWS_MAX, rope_dims);
    return script;
}

static bool next_step(Rig *rig, Script *script) {
    if (script->step == COUNT(steps)) return false;
    const uint32_t *counts = steps[script->step++];

    bool has_moved = script->step == COUNT(steps);
    if (has_moved && tensor_exists(script->slots))
        rig->ops->copy_slot(rig->backend, script->slots, 0, SLOT_COUNT - 1);

    Batch *batch = &script->batch;
    *batch = (Batch){.row_spans = script->row_spans, .spans = script->spans};

    for (uint32_t i = 0; i < RIG_SPANS_MAX; i++) {
        if (counts[i] == 0) continue;

        script->spans[batch->span_count] =
            (Span){batch->row_count, counts[i], script->lengths[i], pages[i],
                   i == 0 && has_moved ? SLOT_COUNT - 1 : i};
        for (uint32_t row = 0; row < counts[i]; row++)
            script->row_spans[batch->row_count++] = batch->span_count;

        script->lengths[i] += counts[i];
        batch->span_count++;
    }

    if (tensor_exists(script->angles))
        rig->ops->rope_angles(rig->backend, tensor_first_rows(script->angles, batch->row_count),
                              script->frequencies, 1.1F, batch);
    return true;
}

static Tensor step_rows(Rig *rig, const Script *script, uint32_t columns) {
    return rig_rows(rig, script->batch.row_count, columns);
}

/* A GPU's 8-bit cache is finer than the CPU's, so it is held to the CPU's 16-bit one. */
static bool has_eight_bits(const Rig *rig, const Case *own) {
    return own->variant & EIGHT_BITS && !rig->is_reference;
}

static Tensor take_cache(Rig *rig, uint32_t rows, size_t row_bytes, bool is_fp8) {
    return (is_fp8 ? rig->ops->take_fp8_store : rig->ops->take_store)(&rig->memory, rows,
                                                                      row_bytes);
}

static void run_attention(Rig *rig, const Case *own) {
    rig_start(rig, (OpBounds){.head_dim = 64});
    Attention attention = {4,
                           2,
                           64,
                           own->variant & WINDOWED ? 50 : 0,
                           .rotates = true,
                           .cache_is_fp8 = has_eight_bits(rig, own)};

    if (own->variant & EXTRAS) {
        attention.query_norm = rig_norm(rig, 64);
        attention.key_norm = rig_norm(rig, 64);
        attention.sinks = rig_vector(rig, 4, 2, 2);
        attention.gates_heads = true;
    }

    size_t page_bytes = 2 * attention_head_page_bytes(&attention);
    uint32_t ring = attention.ring_pages = own->variant & RING ? attention_ring_pages(50) : 0;
    attention.cache = take_cache(rig, ring ? SLOT_COUNT : PAGE_COUNT, page_bytes * max_u32(ring, 1),
                                 attention.cache_is_fp8);

    Script script =
        script_of(rig, ring ? attention.cache : (Tensor){0}, attention.gates_heads ? 16 : 64);
    while (next_step(rig, &script)) {
        Tensor qkv = step_rows(rig, &script, (attention.gates_heads ? 12 : 8) * 64);
        Tensor out = step_rows(rig, &script, 4 * 64);

        /* Scores that differ enough for a wrong key to show. */
        rig_fill(rig, qkv, 1.7F);
        rig->ops->attend(rig->backend, out, qkv, script.angles, &attention, &script.batch);
        rig_keep(rig, out);
    }
}

/* DeepSeek's and GLM's latents, which are the ones that CUDA has a kernel for. */
static const LatentBounds latent_bounds = {{4, 512, 32, 64, 32}, {8, 128, TOP_K}};

/* Each row leaves out a stretch of its own. */
static Tensor made_up_choice(Rig *rig, const Script *script) {
    Tensor chosen = step_rows(rig, script, TOP_K);
    Arena staging = rig->staging;
    float *positions = arena_take(&staging, chosen.rows, TOP_K * sizeof *positions);

    for (uint32_t row = 0; row < chosen.rows; row++) {
        size_t left_out = sub_sat(batch_position(&script->batch, row) + 1, TOP_K);
        for (size_t i = 0; i < TOP_K; i++)
            positions[(size_t)row * TOP_K + i] = (float)(i < row % TOP_K ? i : i + left_out);
    }

    rig->ops->write_rows(rig->backend, chosen, positions);
    return chosen;
}

static void run_latent(Rig *rig, const Case *own) {
    LatentBounds bounds = latent_bounds;
    if (rig->wants_small_heads) bounds.attention = (LatentSizes){4, 48, 32, 16, 32};
    rig_start(rig, (OpBounds){.linear_inputs = 512, .latent = bounds});

    LatentSizes sizes = bounds.attention;
    uint32_t dim = sizes.rank + sizes.rope_dim;
    MatrixSpec expansion = {
        .dtype = DTYPE_BF16, .rows = 4 * 64, .columns = sizes.rank, .head_rows = {32, 32}};
    if (own->variant & EIGHT_BITS) expansion.encoding = ENCODING_FP8_ROWS;

    LatentAttention attention = {sizes, 0.1F, own->variant & SPARSE,
                                 .cache_is_fp8 = has_eight_bits(rig, own)};
    attention.latent_norm = rig_norm(rig, sizes.rank);
    attention.expansion = rig_linear(rig, expansion, false).weight;
    attention.cache = take_cache(rig, PAGE_COUNT, latent_page_bytes(dim, attention.cache_is_fp8),
                                 attention.cache_is_fp8);

    Script script = script_of(rig, (Tensor){0}, sizes.rope_dim);
    while (next_step(rig, &script)) {
        LatentInput in = {.angles = script.angles};
        in.queries = step_rows(rig, &script, 4 * (sizes.key_dim + sizes.rope_dim));
        in.latents = step_rows(rig, &script, dim);
        if (own->variant & SPARSE) in.chosen = made_up_choice(rig, &script);

        Tensor out = step_rows(rig, &script, 4 * sizes.value_dim);
        rig->ops->latent->attend(rig->backend, out, &in, &attention, &script.batch);
        rig_keep(rig, out);
    }
}

/* A one for each position that a row left out, as the order of the others is free. */
static void keep_choice(Rig *rig, const Script *script, Tensor chosen) {
    Arena staging = rig->staging;
    float *positions = arena_take(&staging, chosen.rows, TOP_K * sizeof *positions);
    memset(positions, 0, (size_t)chosen.rows * TOP_K * sizeof *positions);
    rig->ops->read_rows(rig->backend, chosen, positions);

    for (uint32_t row = 0; row < chosen.rows; row++, positions += TOP_K) {
        uint32_t seen = batch_position(&script->batch, row) + 1;
        if (seen < TOP_K + 32) continue;

        float *left_out = rig_take_results(rig, 1, CONTEXT);
        for (uint32_t i = 0; i < CONTEXT; i++) left_out[i] = (float)(i < seen);
        for (uint32_t i = 0; i < TOP_K; i++)
            left_out[(size_t)fminf(fmaxf(positions[i], 0), CONTEXT - 1)]--;
    }
}

static void run_indexer(Rig *rig, const Case *own) {
    (void)own;
    rig_start(rig, (OpBounds){.linear_inputs = 512, .latent = latent_bounds});

    Indexer indexer = {.key_norm = rig_norm(rig, 128)};
    indexer.key_bias = rig_vector(rig, 128, 0, 0.5F);
    indexer.cache = take_cache(rig, PAGE_COUNT, latent_page_bytes(128, false), false);

    Script script = script_of(rig, (Tensor){0}, 64);
    while (next_step(rig, &script)) {
        IndexerInput in = {.angles = script.angles};
        in.queries = step_rows(rig, &script, 8 * 128);
        in.keys = step_rows(rig, &script, 128);
        in.head_weights = step_rows(rig, &script, 8);

        Tensor chosen = step_rows(rig, &script, TOP_K);
        rig->ops->latent->choose(rig->backend, chosen, &in, &indexer, &script.batch);
        keep_choice(rig, &script, chosen);
    }
}

static void run_delta_net(Rig *rig, const Case *own) {
    (void)own;
    DeltaNet net = {.sizes = {2, 4, 32, 32, .tap_count = 4}};
    rig_start(rig, (OpBounds){.delta_net = net.sizes});

    uint32_t channels = delta_net_channels(net.sizes);
    net.taps = rig_vector(rig, 4 * channels, 0, 1);
    net.log_rates = rig_vector(rig, 4, -2, 1);
    net.step_biases = rig_vector(rig, 4, 0, 1);
    net.out_norm = rig_norm(rig, 32);
    net.state = take_cache(rig, SLOT_COUNT, delta_net_slot_bytes(net.sizes), false);

    /* The second time, the slots begin with what the first left in them. */
    for (int time = 0; time < 2; time++) {
        Script script = script_of(rig, net.state, 0);

        while (next_step(rig, &script)) {
            Tensor qkvz = step_rows(rig, &script, channels + 4 * 32);
            Tensor controls = step_rows(rig, &script, 2 * 4);
            Tensor out = step_rows(rig, &script, 4 * 32);

            rig->ops->delta_net->run(rig->backend, out, qkvz, controls, &net, &script.batch);
            rig_keep(rig, out);
        }
    }
}

/* Rounding may swap two positions that nearly tie. Two swaps among 32 come to this. */
#define SWAP_TOLERANCE 0.36

const Case mixer_cases[] = {
    {"attention", .run = run_attention},
    {"attention, with norms, sinks and gates", run_attention, .variant = EXTRAS},
    {"attention, windowed", run_attention, .variant = WINDOWED},
    {"attention, windowed in a ring", run_attention, .variant = WINDOWED | RING},
    {"attention, 8-bit cache", run_attention, .variant = EIGHT_BITS},
    {"attention, split", run_attention, .budget_bytes = 256 * KIB},
    {"latent attention", .run = run_latent},
    {"latent attention, 8-bit", run_latent, .variant = EIGHT_BITS},
    {"latent attention, sparse and split", run_latent, SPARSE, .budget_bytes = 8 * MIB},
    {"indexer", run_indexer, .tolerance = SWAP_TOLERANCE},
    {"delta net", .run = run_delta_net},
    {"delta net, split", run_delta_net, .budget_bytes = 2 * MIB},
    {0},
};
