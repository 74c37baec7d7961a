/* model.h: a range of a model's layers on one back end.
 * The range that starts the model holds the embedding, and the one that ends it holds the head. */
#ifndef SNUG_MODEL_MODEL_H
#define SNUG_MODEL_MODEL_H

#include "model/weights.h"

/* Half-open. */
typedef struct LayerRange {
    uint32_t first;
    uint32_t end;
} LayerRange;

typedef struct ModelLayout {
    Weights *weights;
    Arena *kv_cache;
    Arena *scratch;

    uint32_t page_count;
    uint32_t rows_max; /* In a step. */
    uint32_t spans_max;
    uint32_t logit_rows_max; /* At once; a step may ask for logits many times. */
} ModelLayout;

typedef struct Model {
    const Shape *shape;
    Backend *backend;
    LayerRange layers;
    void *family_state;

    Tensor embedding;
    Tensor rope_frequencies;
    Norm final_norm;
    Linear head;

    Tensor hidden; /* What a range of layers takes from the one before, and gives to the next. */
    Tensor selected;
    Tensor logits;
} Model;

/* Faults in the checkpoint are left in layout->weights. */
Model model_layout(LayerRange layers, const ModelLayout *layout);

bool model_load(const Model *model, const Weights *weights, Arena staging, Progress progress,
                Error *err);

/* Cannot fail: the batch's spans already hold every page that it writes. */
void model_forward(const Model *model, const Batch *batch);

/* The logits of some rows of the last batch. Only these rows pay for the vocabulary. */
Tensor model_logits(const Model *model, const uint32_t *rows, uint32_t count);

#endif
