#include "model/model.h"

#include <stdio.h>

#include "model/block.h"
#include "model/exchange.h"

#define BLOCKS_PER_LAYER 2
#define BLOCK_KINDS_MAX 8

struct ModelBlock {
    const Block *kind;
    void *record;
    const void *scratch;
};

struct ModelState {
    ModelState *next;
    Tensor slots;
};

static uint32_t block_count(const Model *model) {
    return (model->layers.end - model->layers.first) * BLOCKS_PER_LAYER;
}

static uint32_t block_layer(const Model *model, uint32_t index) {
    return model->layers.first + index / BLOCKS_PER_LAYER;
}

static const Block *block_kind(const Model *model, uint32_t index) {
    const LayerShape *layer = &model->shape->layers[block_layer(model, index)];
    return index % BLOCKS_PER_LAYER == 0 ? layer->mixer : layer->ffn;
}

bool model_check_ranks(const Shape *shape, uint32_t rank_count, Error *err) {
    if (rank_count <= shape->head_count) return true;

    return fail_as(err, ERROR_USAGE,
                   "--tensor-parallel-size is %u, and the model has only %u attention heads to "
                   "share; pass %u or less, and use more devices with --pipeline-parallel-size",
                   rank_count, shape->head_count, shape->head_count);
}

static Linear vocabulary_matrix(Weights *weights, const char *prefix, const char *name) {
    Slice held = vocabulary_slice(weights->shape, weights->share);
    if (held.count == 0) return (Linear){0};

    LinearSpec spec = {
        .parts = {{name, weights->shape->vocab_size, held}},
        .inputs = weights->shape->width,
        .is_vocabulary = true,
    };
    return weights_linear(weights, prefix, spec);
}

static Linear embedding_layout(Weights *weights) {
    const Shape *shape = weights->shape;
    char name[64];
    snprintf(name, sizeof name, "%sembed_tokens.weight", shape->prefix);

    /* Saving a tied model keeps one of the two names, and not always the embedding's. */
    if (shape->tied_head && !checkpoint_find(weights->checkpoint, name) &&
        checkpoint_find(weights->checkpoint, "lm_head.weight"))
        return vocabulary_matrix(weights, "", "lm_head");
    return vocabulary_matrix(weights, shape->prefix, "embed_tokens");
}

static Linear head_layout(const Model *model, Weights *weights) {
    if (model->shape->embeds) return (Linear){0};
    if (!model->shape->tied_head) return vocabulary_matrix(weights, "", "lm_head");
    if (tensor_exists(model->embedding)) return (Linear){.weight = model->embedding};
    return embedding_layout(weights);
}

void model_layout_weights(Model *model, Weights *weights) {
    const Shape *shape = model->shape;
    size_t before = weights->memory->used;
    if (model->layers.first == 0) model->embedding = embedding_layout(weights).weight;

    /* A token looks up one row of it, unless it is the head too. */
    if (!shape->tied_head || !model_has_head(model)) {
        weights->idle_bytes += weights->memory->used - before;
        weights->products = 0;
    }

    model->blocks = arena_take(weights->table, block_count(model), sizeof *model->blocks);
    for (uint32_t i = 0; i < block_count(model); i++) {
        char prefix[64];
        snprintf(prefix, sizeof prefix, "%slayers.%u.", shape->prefix, block_layer(model, i));

        const Block *kind = block_kind(model, i);
        void *record = kind->weights_layout(weights, prefix, block_layer(model, i));
        if (model->blocks) model->blocks[i] = (ModelBlock){.kind = kind, .record = record};
    }

    if (!model_has_head(model)) return;
    model->final_norm = weights_norm(weights, shape->prefix, "norm", shape->width);
    model->head = head_layout(model, weights);
}

static Tensor take_cache(ModelLayout *layout, uint32_t rows, size_t row_bytes, bool is_fp8) {
    const BackendOps *ops = layout->model->backend->ops;
    return (is_fp8 ? ops->take_fp8_store : ops->take_store)(layout->kv_cache, rows, row_bytes);
}

Tensor layout_take_pages(ModelLayout *layout, size_t page_bytes) {
    Model *model = layout->model;
    model->layer_page_bytes_max = max_size(model->layer_page_bytes_max, page_bytes);

    if (model->page_blocks.block_bytes > 0)
        return page_blocks_take_store(&model->page_blocks, layout->host, page_bytes);

    uint32_t page_count = backend_pad(model->backend, PADDED_PAGE_COUNT, layout->page_count);
    return take_cache(layout, page_count, page_bytes, layout->cache_is_fp8);
}

Tensor layout_take_slots(ModelLayout *layout, size_t slot_bytes, bool is_fp8) {
    Model *model = layout->model;
    ModelState state = {model->states, take_cache(layout, layout->slot_count, slot_bytes, is_fp8)};

    model->states = arena_keep(layout->host, &state, sizeof state);
    model->has_states = true;
    return state.slots;
}

Tensor layout_take_rows(ModelLayout *layout, uint32_t columns) {
    return layout->model->backend->ops->take_rows(layout->scratch, layout->rows_max, columns);
}

void bounds_take_inputs(OpBounds *bounds, const Shape *shape, uint32_t held, uint32_t size) {
    uint32_t widened = min_u32(held + 2 * shape->block_width, size);
    bounds->linear_inputs = max_u32(bounds->linear_inputs, widened);
}

static void blocks_layout(ModelLayout *layout, OpBounds *bounds) {
    Model *model = layout->model;
    ModelBlock kinds[BLOCK_KINDS_MAX] = {0};

    for (uint32_t i = 0; i < block_count(model); i++) {
        const Block *kind = block_kind(model, i);

        ModelBlock *seen = kinds;
        while (seen->kind && seen->kind != kind) seen++;
        CHECK(seen < kinds + BLOCK_KINDS_MAX - 1);
        if (!seen->kind)
            *seen = (ModelBlock){.kind = kind, .scratch = kind->scratch_layout(layout, bounds)};

        void *record = model->blocks ? model->blocks[i].record : NULL;
        if (kind->cache_layout) kind->cache_layout(record, layout, block_layer(model, i));
        if (model->blocks) model->blocks[i].scratch = seen->scratch;
    }
}

void model_layout_work(ModelLayout *layout) {
    Model *model = layout->model;
    const Shape *shape = model->shape;
    const BackendOps *ops = model->backend->ops;
    OpBounds bounds = {
        .rows = layout->rows_max, .spans = layout->spans_max, .linear_inputs = shape->width};

    model->hidden = layout_take_rows(layout, shape->width);
    model->angles = layout_take_rows(layout, shape->rope_dims);
    model->rope_frequencies = ops->take_vector(layout->scratch, shape->rope_dims / 2);
    model->frequencies = arena_take(layout->host, shape->rope_dims / 2, sizeof(float));
    blocks_layout(layout, &bounds);
    page_blocks_take_memory(&model->page_blocks, layout->kv_cache, layout->page_count);

    if (model_has_head(model)) {
        uint32_t outputs =
            shape->embeds ? shape->width : vocabulary_slice(shape, model->share).count;
        model->selected = ops->take_rows(layout->scratch, layout->logit_rows_max, shape->width);
        model->logits = ops->take_rows(layout->scratch, layout->logit_rows_max, outputs);
    }
    ops->take_workspace(model->backend, layout->scratch, &bounds);
    if (model->share.count > 1) exchange_layout(layout);
}

bool model_load(const Model *model, const Weights *weights, Arena staging, Progress progress,
                Error *err) {
    const Shape *shape = model->shape;
    uint32_t pairs = shape->rope_dims / 2;
    CHECK(shape->rope_dims <= HEAD_DIM_MAX);

    for (uint32_t pair = 0; pair < pairs; pair++)
        model->frequencies[pair] = rope_frequency(&shape->rope, shape->rope_dims, pair);
    if (!weights_divide_frequencies(weights, model->frequencies, pairs, err)) return false;

    if (!weights_load(weights, staging, progress, err)) return false;

    if (model->layers.first == 0 && model_has_head(model) && model->share.count == 1)
        weights_warn_of_unclaimed(weights, staging);
    return true;
}

void block_begin_sum(const BlockCall *call) {
    if (call->share.index > 0) call->backend->ops->clear_rows(call->backend, call->hidden);
}

void model_forward(const Model *model, const Batch *batch) {
    Backend *backend = model->backend;
    BlockCall call = {
        .backend = backend,
        .batch = batch,
        .hidden = tensor_first_rows(model->hidden, batch->row_count),
        .angles = tensor_first_rows(model->angles, batch->row_count),
        .share = model->share,
    };

    backend->ops->write_vector(backend, model->rope_frequencies, 0, model->shape->rope_dims / 2,
                               DTYPE_F32, model->frequencies);
    if (model->layers.first == 0 && model->share.count > 1)
        exchange_embed(model, call.hidden, batch);
    else if (model->layers.first == 0)
        backend->ops->embed(backend, call.hidden, model->embedding, batch);
    backend->ops->rope_angles(backend, call.angles, model->rope_frequencies,
                              model->shape->rope.amplitude, batch);

    for (uint32_t i = 0; i < block_count(model); i++) {
        call.record = model->blocks[i].record;
        call.scratch = model->blocks[i].scratch;

        if (call.record)
            model->blocks[i].kind->forward(&call);
        else
            block_begin_sum(&call);
        if (model->share.count > 1) exchange_sum(model, call.hidden);
    }
}

void model_copy_slot(const Model *model, uint32_t from, uint32_t to) {
    for (const ModelState *state = model->states; state; state = state->next)
        model->backend->ops->copy_slot(model->backend, state->slots, from, to);
}

Tensor model_outputs(const Model *model, const uint32_t *rows, uint32_t count) {
    Backend *backend = model->backend;
    Tensor selected = tensor_first_rows(model->selected, count);
    Tensor outputs = tensor_first_rows(model->logits, count);

    backend->ops->select_rows(backend, selected, model->hidden, rows);
    if (model->shape->embeds)
        backend->ops->norm(backend, outputs, selected, &model->final_norm);
    else if (outputs.columns > 0)
        backend->ops->linear(backend, outputs, selected, &model->final_norm, &model->head);
    return outputs;
}

void model_read_outputs(const Model *model, Tensor outputs, float *values) {
    if (model->share.count > 1 && !model->shape->embeds)
        exchange_gather(model, outputs, values);
    else if (model->share.index == 0)
        model->backend->ops->read_rows(model->backend, outputs, values);
}

size_t model_output_stride(const Model *model) {
    if (model->shape->embeds) return model->shape->width;
    return (size_t)exchange_logit_count(model) * model->share.count;
}
