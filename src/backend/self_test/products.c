/* The cases for ops that keep no state: the embedding, norms, linear layers and experts. */
#include "backend/self_test/rig.h"

#define WIDTH 256
#define OUTPUTS 160
#define EXPERT_WIDTH 64
#define EXPERT_COUNT 16

/* Metal has kernels only for the counts that real models have, and claims them all. */
#define CHOSEN 4

/* A GPU has one kernel for a lone token, and another for many. */
static const uint32_t row_counts[] = {1, 40};
#define ROWS_MAX 40

/* A variant is a format and some of these. */
#define FORMAT_MASK 0xFF
#define GATED 0x100
#define ADDS 0x200
#define SIGMOIDS 0x400
#define CLAMPS 0x800
#define ON_A_RANK 0x1000

/* A BlockType, or one of these. */
enum {
    BF16 = BLOCK_TYPE_COUNT,
    F16,
    F32,
    FP8_ROWS,
    FP8_BLOCKS,
    MXFP4,
    NVFP4,
    MIXED_BLOCKS
};

static MatrixSpec spec_of(const Case *own, uint32_t rows, uint32_t columns) {
    static const MatrixSpec formats[] = {
        [BF16] = {.dtype = DTYPE_BF16},
        [F16] = {.dtype = DTYPE_F16},
        [F32] = {.dtype = DTYPE_F32},
        [FP8_ROWS] = {.encoding = ENCODING_FP8_ROWS},
        [FP8_BLOCKS] = {.encoding = ENCODING_FP8_BLOCKS},
        [MXFP4] = {.encoding = ENCODING_MXFP4},
        [NVFP4] = {.encoding = ENCODING_NVFP4},
        [MIXED_BLOCKS] = {.encoding = ENCODING_BLOCKS},
    };
    unsigned format = own->variant & FORMAT_MASK;
    MatrixSpec spec = formats[format];

    if (format < BLOCK_TYPE_COUNT) spec = (MatrixSpec){ENCODING_BLOCKS, .runs = {{format, rows}}};
    if (format == MIXED_BLOCKS) {
        spec.runs[0] = (BlockRun){BLOCK_Q4_K, rows / 2};
        spec.runs[1] = (BlockRun){BLOCK_Q6_K, rows / 2};
    }

    spec.rows = rows;
    spec.columns = columns;
    return spec;
}

static void run_embedding(Rig *rig, const Case *own) {
    static const uint32_t tokens[] = {7, 0, OUTPUTS - 1, 7, 100};
    rig_start(rig, (OpBounds){.linear_inputs = WIDTH});

    Linear table = rig_linear(rig, spec_of(own, OUTPUTS, WIDTH), false);
    Tensor out = rig_rows(rig, COUNT(tokens), WIDTH);
    rig->ops->embed(rig->backend, out, table.weight,
                    &(Batch){.tokens = tokens, .row_count = COUNT(tokens)});
    rig_keep(rig, out);
}

static void run_selected_norm(Rig *rig, const Case *own) {
    (void)own;
    static const uint32_t rows[] = {0, 3, 4, ROWS_MAX - 1};
    rig_start(rig, (OpBounds){.linear_inputs = WIDTH});

    Tensor in = rig_rows(rig, ROWS_MAX, WIDTH);
    Tensor selected = rig_rows(rig, COUNT(rows), WIDTH);
    Tensor out = rig_rows(rig, COUNT(rows), WIDTH);
    Norm norm = rig_norm(rig, WIDTH);

    rig->ops->select_rows(rig->backend, selected, in, rows);
    rig->ops->norm(rig->backend, out, selected, &norm);
    rig_keep(rig, out);
}

static void run_linear(Rig *rig, const Case *own) {
    rig_start(rig, (OpBounds){.linear_inputs = WIDTH});
    MatrixSpec spec = spec_of(own, OUTPUTS, WIDTH);
    spec.gated = own->variant & GATED;

    Linear linear = rig_linear(rig, spec, own->variant & (GATED | ADDS));
    Norm norm = rig_norm(rig, WIDTH);

    for (size_t i = 0; i < COUNT(row_counts); i++) {
        Tensor in = rig_rows(rig, row_counts[i], WIDTH);
        Tensor out = rig_rows(rig, row_counts[i], spec.gated ? OUTPUTS / 2 : OUTPUTS);

        if (own->variant & ADDS)
            rig->ops->linear_add(rig->backend, out, in, &linear);
        else
            rig->ops->linear(rig->backend, out, in, &norm, &linear);
        rig_keep(rig, out);
    }
}

/* A rank's inputs begin and end inside blocks, and it adds their product to zero. */
static void run_rank_linear(Rig *rig, const Case *own) {
    rig_start(rig, (OpBounds){.linear_inputs = WIDTH});
    Linear linear = rig_linear(rig, spec_of(own, OUTPUTS, WIDTH), false);
    linear.input_offset = 20;

    for (size_t i = 0; i < COUNT(row_counts); i++) {
        Tensor in = rig_rows(rig, row_counts[i], WIDTH - 2 * linear.input_offset);
        Tensor out = rig_rows(rig, row_counts[i], OUTPUTS);

        rig->ops->clear_rows(rig->backend, out);
        rig->ops->linear_add(rig->backend, out, in, &linear);
        rig_keep(rig, out);
    }
}

static Linear expert_linear(Rig *rig, MatrixSpec spec, bool has_bias, const Linear *first,
                            uint32_t index, uint32_t count) {
    if (!rig->ops->take_stack) return rig_linear(rig, spec, has_bias);

    Linear linear = first ? *first : rig->ops->take_stack(&rig->memory, spec, count, has_bias);
    linear.weight.stack_index = linear.bias.stack_index = (uint16_t)index;
    rig_load(rig, linear, spec);
    return linear;
}

static Mixture make_mixture(Rig *rig, const Case *own, Expert *experts) {
    bool clamps = own->variant & CLAMPS;
    MatrixSpec down = spec_of(own, WIDTH, EXPERT_WIDTH);
    MatrixSpec gate_up = spec_of(own, 2 * EXPERT_WIDTH, WIDTH);
    gate_up.gated = true;
    gate_up.interleaved = clamps;

    uint32_t held = own->variant & ON_A_RANK ? EXPERT_COUNT / 2 : EXPERT_COUNT;
    for (uint32_t i = 0; i < held; i++) {
        experts[i].gate_up =
            expert_linear(rig, gate_up, clamps, i ? &experts->gate_up : NULL, i, held);
        experts[i].down = expert_linear(rig, down, clamps, i ? &experts->down : NULL, i, held);
    }

    Mixture mixture = {.routing = {EXPERT_COUNT, CHOSEN, false, true, 1, 1, 1},
                       .experts = experts,
                       .first_held = EXPERT_COUNT - held,
                       .held_count = held};
    if (clamps) mixture.clamp = (Clamp){1.5F, 1.702F};
    if (!(own->variant & SIGMOIDS)) return mixture;

    mixture.routing = (Routing){EXPERT_COUNT, CHOSEN, true, true, 2.5F, 4, 2};
    mixture.choice_bias = rig_vector(rig, EXPERT_COUNT, 0, 0.2F);
    mixture.shared.gate_up = rig_linear(rig, gate_up, false);
    mixture.shared.down = rig_linear(rig, down, false);
    return mixture;
}

static void run_experts(Rig *rig, const Case *own) {
    rig_start(rig, (OpBounds){.linear_inputs = WIDTH, .experts = {WIDTH, EXPERT_COUNT, CHOSEN}});
    Expert experts[EXPERT_COUNT];
    Mixture mixture = make_mixture(rig, own, experts);

    for (size_t i = 0; i < COUNT(row_counts); i++) {
        uint32_t count = row_counts[i];
        MixtureRows rows = {0};
        rows.in = rig_rows(rig, count, WIDTH);
        rows.logits = rig_rows(rig, count, EXPERT_COUNT);
        rows.activated = rig_rows(rig, CHOSEN * count, EXPERT_WIDTH);

        if (own->variant & SIGMOIDS) {
            rows.shared_logit = rig_rows(rig, count, 1);
            rows.shared_activated = rig_rows(rig, count, EXPERT_WIDTH);
        }

        /* Small, so that it hides no fault in what is added to it. */
        Tensor out = rig_rows(rig, count, WIDTH);
        rig_fill(rig, out, 0.1F);
        rig->ops->experts->mix_add(rig->backend, out, &rows, &mixture);
        rig_keep(rig, out);
    }
}

const Case product_cases[] = {
    {"embedding, BF16", run_embedding, .variant = BF16},
    {"embedding, FP8", run_embedding, .variant = FP8_ROWS},
    {"embedding, Q6_K", run_embedding, .variant = BLOCK_Q6_K},
    {"row selection and norm", .run = run_selected_norm},
    {"linear, BF16", run_linear, .variant = BF16},
    {"linear, F16", run_linear, .variant = F16},
    {"linear, F32", run_linear, .variant = F32},
    {"linear, FP8 by rows", run_linear, .variant = FP8_ROWS},
    {"linear, FP8 by blocks", run_linear, .variant = FP8_BLOCKS},
    {"linear, MXFP4", run_linear, .variant = MXFP4},
    {"linear, NVFP4", run_linear, .variant = NVFP4},
    {"linear, Q4_0", run_linear, .variant = BLOCK_Q4_0},
    {"linear, Q4_K and Q6_K", run_linear, .variant = MIXED_BLOCKS},
    {"linear, gated", run_linear, .variant = BF16 | GATED},
    {"linear, added", run_linear, .variant = BF16 | ADDS},
    {"linear, split", run_linear, BF16 | GATED, .budget_bytes = 4 * KIB},
    {"linear, a rank's inputs", run_rank_linear, .variant = BLOCK_Q4_0},
    {"experts, softmax", run_experts, .variant = BF16},
    {"experts, sigmoid groups and shared", run_experts, .variant = BF16 | SIGMOIDS},
    {"experts, clamped MXFP4", run_experts, .variant = MXFP4 | CLAMPS},
    {"experts, NVFP4", run_experts, .variant = NVFP4},
    {"experts, split", run_experts, BF16 | SIGMOIDS, .budget_bytes = 128 * KIB},
    {"experts, a rank's half", run_experts, .variant = BF16 | ON_A_RANK},
    {0},
};
