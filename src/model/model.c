#include "model/model.h"

#include "model/family.h"

static Linear vocabulary_matrix(Weights *weights, const char *name) {
    const Shape *shape = weights->shape;
    return weights_linear(weights, "",
                          (LinearSpec){{{name, shape->vocab_size}}, .inputs = shape->width});
}

static Linear embedding_layout(Weights *weights) {
    /* Saving a tied model keeps one of the two names, and not always the embedding's. */
    bool stored_as_head = weights->shape->tied_head &&
                          !checkpoint_find(weights->checkpoint, "model.embed_tokens.weight") &&
                          checkpoint_find(weights->checkpoint, "lm_head.weight");
    return vocabulary_matrix(weights, stored_as_head ? "lm_head" : "model.embed_tokens");
}

static void head_layout(Model *model, const ModelLayout *layout) {
    const Shape *shape = model->shape;
    const BackendOps *ops = model->backend->ops;

    model->final_norm = weights_norm(layout->weights, "", "model.norm", shape->width);

    if (!shape->tied_head)
        model->head = vocabulary_matrix(layout->weights, "lm_head");
    else if (tensor_exists(model->embedding))
        model->head.weight = model->embedding;
    else
        model->head = embedding_layout(layout->weights);

    model->selected = ops->take_rows(layout->scratch, layout->logit_rows_max, shape->width);
    model->logits = ops->take_rows(layout->scratch, layout->logit_rows_max, shape->vocab_size);
}

Model model_layout(LayerRange layers, const ModelLayout *layout) {
    const Shape *shape = layout->weights->shape;
    Backend *backend = layout->weights->backend;
    const BackendOps *ops = backend->ops;

    Model model = {.shape = shape, .backend = backend, .layers = layers};
    OpBounds bounds = {
        .rows = layout->rows_max, .spans = layout->spans_max, .linear_inputs = shape->width};

    model.hidden = ops->take_rows(layout->scratch, layout->rows_max, shape->width);
    model.rope_frequencies = ops->take_vector(layout->scratch, shape->head_dim / 2);

    if (layers.first == 0) model.embedding = embedding_layout(layout->weights).weight;
    model.family_state = shape->family->layout(&model, layout, &bounds);
    if (layers.end == shape->layer_count) head_layout(&model, layout);

    ops->take_workspace(backend, layout->scratch, &bounds);
    return model;
}

bool model_load(const Model *model, const Weights *weights, Arena staging, Progress progress,
                Error *err) {
    const Shape *shape = model->shape;
    uint32_t pairs = shape->head_dim / 2;

    float frequencies[HEAD_DIM_MAX / 2];
    for (uint32_t pair = 0; pair < pairs; pair++)
        frequencies[pair] = rope_frequency(&shape->rope, shape->head_dim, pair);
    model->backend->ops->write_vector(model->backend, model->rope_frequencies, 0, pairs, DTYPE_F32,
                                      frequencies);

    return weights_load(weights, staging, progress, err);
}

void model_forward(const Model *model, const Batch *batch) {
    Tensor hidden = tensor_first_rows(model->hidden, batch->row_count);

    if (tensor_exists(model->embedding))
        model->backend->ops->embed(model->backend, hidden, model->embedding, batch);
    model->shape->family->forward(model, hidden, batch);
}

Tensor model_logits(const Model *model, const uint32_t *rows, uint32_t count) {
    Backend *backend = model->backend;
    Tensor selected = tensor_first_rows(model->selected, count);
    Tensor logits = tensor_first_rows(model->logits, count);

    backend->ops->select_rows(backend, selected, model->hidden, rows);
    backend->ops->linear(backend, logits, selected, &model->final_norm, &model->head);
    return logits;
}
