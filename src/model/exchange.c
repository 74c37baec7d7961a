#include "model/exchange.h"

void exchange_layout(ModelLayout *layout) {
    Model *model = layout->model;
    size_t floats = mul_sat(layout->rows_max, model->shape->width);

    if (model_has_head(model) && !model->shape->embeds)
        floats = max_size(floats, (size_t)layout->logit_rows_max * exchange_logit_count(model));
    model->exchanged = arena_take(layout->host, floats, sizeof(float));

    if (model->layers.first == 0)
        model->own_tokens = arena_take(layout->host, layout->rows_max, sizeof(uint32_t));
}

static void sum_into(const Model *model, Tensor hidden) {
    Collective *collective = model->collective;
    if (collective)
        collective->all_reduce(collective, model->exchanged, (size_t)hidden.rows * hidden.columns);

    model->backend->ops->write_rows(model->backend, hidden, model->exchanged);
}

static bool holds(Slice vocabulary, uint32_t token) {
    return token >= vocabulary.first && token < vocabulary.first + vocabulary.count;
}

/* Other ranks' tokens are given any row. */
static void embed_own(const Model *model, Tensor hidden, Batch batch, Slice vocabulary) {
    for (uint32_t row = 0; row < batch.row_count; row++) {
        uint32_t token = batch.tokens[row];
        model->own_tokens[row] = holds(vocabulary, token) ? token - vocabulary.first : 0;
    }

    batch.tokens = model->own_tokens;
    model->backend->ops->embed(model->backend, hidden, model->embedding, &batch);
    model->backend->ops->read_rows(model->backend, hidden, model->exchanged);
}

void exchange_embed(const Model *model, Tensor hidden, const Batch *batch) {
    Slice vocabulary = vocabulary_slice(model->shape, model->share);
    if (vocabulary.count > 0) embed_own(model, hidden, *batch, vocabulary);

    for (size_t row = 0; row < batch->row_count; row++)
        if (!holds(vocabulary, batch->tokens[row]))
            memset(model->exchanged + row * hidden.columns, 0, hidden.columns * sizeof(float));
    sum_into(model, hidden);
}

void exchange_sum(const Model *model, Tensor hidden) {
    const BackendOps *ops = model->backend->ops;
    Collective *collective = model->collective;

    /* A group's ranks are all CPUs or all GPUs, so they agree on the padding. */
    if (ops->open_rows && collective) {
        size_t count;
        float *values = ops->open_rows(hidden, &count);
        collective->all_reduce(collective, values, count);
        return;
    }

    ops->read_rows(model->backend, hidden, model->exchanged);
    sum_into(model, hidden);
}

void exchange_gather(const Model *model, Tensor logits, float *values) {
    Collective *collective = model->collective;
    if (logits.columns > 0)
        model->backend->ops->read_rows(model->backend, logits, model->exchanged);

    for (size_t row = 0; collective && row < logits.rows; row++) {
        float *all = model->share.index == 0 ? values + row * model_output_stride(model) : NULL;
        collective->gather(collective, model->exchanged + row * logits.columns,
                           exchange_logit_count(model), all);
    }
}
