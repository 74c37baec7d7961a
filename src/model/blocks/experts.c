/* A router, its experts, and perhaps a shared expert that takes every row. */
#include <stdio.h>

#include "model/block.h"

typedef struct ExpertsLayer {
    Norm norm;
    Linear router;
    Linear shared_gate;
    Mixture mixture;
} ExpertsLayer;

typedef struct ExpertNames {
    const char *router;
    const char *experts;
    const char *gate;
    const char *up;
    const char *down;
} ExpertNames;

static const ExpertNames names_by_naming[] = {
    [EXPERTS_IN_MLP] = {"mlp.gate", "mlp.experts", "gate_proj", "up_proj", "down_proj"},
    [EXPERTS_MIXTRAL] = {"block_sparse_moe.gate", "block_sparse_moe.experts", "w1", "w3", "w2"},
    [EXPERTS_GPT_OSS] = {"mlp.router", "mlp.experts", "gate_proj", "up_proj", "down_proj"},
};

#define STACKED_GATE_UP "mlp.experts.gate_up_proj"
#define STACKED_DOWN "mlp.experts.down_proj"
#define NAME_BYTES 128

static bool has_tensor(const Weights *weights, const char *prefix, const char *name) {
    char whole[NAME_BYTES];
    snprintf(whole, sizeof whole, "%s%s", prefix, name);
    return checkpoint_find(weights->checkpoint, whole);
}

/* gpt-oss has its experts apart only in GGUF. */
static bool is_stacked(const Weights *weights, const char *prefix) {
    if (weights->shape->experts.naming == EXPERTS_GPT_OSS)
        return !has_tensor(weights, prefix, "mlp.experts.0.down_proj.weight");
    return has_tensor(weights, prefix, STACKED_GATE_UP);
}

static Expert stacked_expert(Weights *weights, const char *prefix, uint32_t index) {
    const Shape *shape = weights->shape;
    bool is_gpt_oss = shape->experts.naming == EXPERTS_GPT_OSS;

    StackSpec gate_up = {
        .name = STACKED_GATE_UP,
        .count = shape->experts.routing.expert_count,
        .outputs = 2 * shape->experts.width,
        .inputs = shape->width,
        .has_bias = is_gpt_oss,
        .gated = true,
        .interleaved = is_gpt_oss,
        .transposed = is_gpt_oss,
    };
    StackSpec down = {
        .name = STACKED_DOWN,
        .count = shape->experts.routing.expert_count,
        .outputs = shape->width,
        .inputs = shape->experts.width,
        .has_bias = is_gpt_oss,
        .transposed = is_gpt_oss,
    };

    Expert expert;
    expert.gate_up = weights_stacked(weights, prefix, gate_up, index);
    expert.down = weights_stacked(weights, prefix, down, index);
    return expert;
}

/* `held` is as in a Projection. */
static Expert separate_expert(Weights *weights, const char *prefix, const ExpertNames *names,
                              uint32_t width, Slice held) {
    bool has_bias = weights->shape->experts.naming == EXPERTS_GPT_OSS;

    LinearSpec gate_up = {
        .parts = {{names->gate, width, held}, {names->up, width, held}},
        .inputs = weights->shape->width,
        .has_bias = has_bias,
        .gated = true,
    };
    LinearSpec down = {
        .parts = {{names->down, .outputs = weights->shape->width}},
        .inputs = width,
        .held_inputs = held,
        .has_bias = has_bias,
    };

    Expert expert;
    expert.gate_up = weights_linear(weights, prefix, gate_up);
    expert.down = weights_linear(weights, prefix, down);
    return expert;
}

/* Each rank holds some of them whole. */
static const Expert *routed_layout(Weights *weights, const char *prefix, const ExpertNames *names,
                                   bool stacked, Slice held) {
    const ExpertShape *shape = &weights->shape->experts;
    uint32_t count = held.count;
    Expert *experts = arena_take(weights->table, count, sizeof *experts);
    size_t before = weights->memory->used;
    uint64_t products_before = weights->products;

    for (uint32_t i = 0; i < count; i++) {
        char own_prefix[NAME_BYTES];
        snprintf(own_prefix, sizeof own_prefix, "%s%s.%u.", prefix, names->experts, held.first + i);

        weights->stacks.count = count;
        weights->stacks.index = i;
        Expert expert = stacked
                            ? stacked_expert(weights, prefix, held.first + i)
                            : separate_expert(weights, own_prefix, names, shape->width, (Slice){0});
        if (experts) experts[i] = expert;
    }
    weights->stacks.count = 0;

    size_t share = (weights->memory->used - before) / shape->routing.expert_count;
    uint32_t unchosen = shape->routing.expert_count - shape->routing.chosen_count;
    weights->idle_bytes += share * unchosen;
    weights->products -=
        (weights->products - products_before) / shape->routing.expert_count * unchosen;
    return experts;
}

static Expert shared_layout(Weights *weights, const char *prefix, Slice held) {
    const ExpertShape *shape = &weights->shape->experts;

    char own_prefix[NAME_BYTES];
    snprintf(own_prefix, sizeof own_prefix, "%s%s", prefix,
             shape->gates_shared ? "mlp.shared_expert." : "mlp.shared_experts.");
    return separate_expert(weights, own_prefix, &names_by_naming[EXPERTS_IN_MLP],
                           shape->shared_width, held);
}

static Linear router_layout(Weights *weights, const char *prefix, const char *name,
                            uint32_t outputs) {
    LinearSpec spec = {
        .parts = {{name, .outputs = outputs}},
        .inputs = weights->shape->width,
        .is_router = true,
        .has_bias = weights->shape->experts.naming == EXPERTS_GPT_OSS,
    };
    return weights_linear(weights, prefix, spec);
}

static void *weights_layout(Weights *weights, const char *prefix, uint32_t number) {
    (void)number;
    const ExpertShape *shape = &weights->shape->experts;
    uint32_t expert_count = shape->routing.expert_count;

    Slice routed = share_slice(weights->share, expert_count, 1);
    Slice shared = ffn_slice(weights->shape, weights->share, shape->shared_width);
    if (routed.count == 0 && shared.count == 0) return NULL;

    /* Stacking Mixtral's experts also gave them everybody else's names. */
    bool stacked = is_stacked(weights, prefix);
    bool renamed = stacked && shape->naming == EXPERTS_MIXTRAL;
    const ExpertNames *names = &names_by_naming[renamed ? EXPERTS_IN_MLP : shape->naming];

    ExpertsLayer layer = {.mixture = {.routing = shape->routing,
                                      .clamp = shape->clamp,
                                      .first_held = routed.first,
                                      .held_count = routed.count}};
    layer.norm = weights_norm(weights, prefix, "post_attention_layernorm", weights->shape->width);
    layer.router = router_layout(weights, prefix, names->router, expert_count);
    layer.mixture.experts = routed_layout(weights, prefix, names, stacked, routed);

    if (shape->routing.is_sigmoid)
        layer.mixture.choice_bias =
            weights_vector(weights, prefix, "mlp.gate.e_score_correction_bias", expert_count);
    if (shared.count > 0) layer.mixture.shared = shared_layout(weights, prefix, shared);
    if (shared.count > 0 && shape->gates_shared)
        layer.shared_gate = router_layout(weights, prefix, "mlp.shared_expert_gate", 1);

    return arena_keep(weights->table, &layer, sizeof layer);
}

/* Every choice of every row may fall on one rank. */
static void *scratch_layout(ModelLayout *layout, OpBounds *bounds) {
    const Model *model = layout->model;
    const ExpertShape *shape = &model->shape->experts;
    Routing routing = shape->routing;
    uint32_t shared_width = ffn_slice(model->shape, model->share, shape->shared_width).count;
    size_t choices = min_size((size_t)layout->rows_max * routing.chosen_count, UINT32_MAX);

    MixtureRows rows = {0};
    rows.in = layout_take_rows(layout, model->shape->width);
    rows.logits = layout_take_rows(layout, routing.expert_count);
    rows.activated =
        model->backend->ops->take_rows(layout->scratch, (uint32_t)choices, shape->width);

    if (shared_width > 0) rows.shared_activated = layout_take_rows(layout, shared_width);
    if (shared_width > 0 && shape->gates_shared) rows.shared_logit = layout_take_rows(layout, 1);

    bounds->experts =
        (ExpertBounds){model->shape->width, routing.expert_count, routing.chosen_count};
    return arena_keep(layout->host, &rows, sizeof rows);
}

static void forward(const BlockCall *call) {
    const ExpertsLayer *layer = call->record;
    const BackendOps *ops = call->backend->ops;

    MixtureRows rows = *(const MixtureRows *)call->scratch;
    rows.in = tensor_first_rows(rows.in, call->hidden.rows);
    rows.logits = tensor_first_rows(rows.logits, call->hidden.rows);

    ops->norm(call->backend, rows.in, call->hidden, &layer->norm);
    ops->linear(call->backend, rows.logits, rows.in, NULL, &layer->router);

    if (tensor_exists(rows.shared_logit)) {
        rows.shared_logit = tensor_first_rows(rows.shared_logit, call->hidden.rows);
        ops->linear(call->backend, rows.shared_logit, rows.in, NULL, &layer->shared_gate);
    }

    block_begin_sum(call);
    ops->experts->mix_add(call->backend, call->hidden, &rows, &layer->mixture);
}

const Block experts_block = {
    .weights_layout = weights_layout,
    .scratch_layout = scratch_layout,
    .forward = forward,
};
