/* model.h: a range of a model's layers on one back end.
 * The range that starts the model holds the embedding, and the one that ends it holds the head. */
#ifndef SNUG_MODEL_MODEL_H
#define SNUG_MODEL_MODEL_H

#include "model/collective.h"
#include "model/page_blocks.h"
#include "model/weights.h"

/* Half-open. */
typedef struct LayerRange {
    uint32_t first;
    uint32_t end;
} LayerRange;

typedef struct ModelBlock ModelBlock;
typedef struct ModelState ModelState;

typedef struct Model {
    const Shape *shape;
    Backend *backend;
    LayerRange layers;
    Share share;
    Collective *collective; /* Without one, a rank of several only goes through the motions. */

    Tensor embedding;
    ModelBlock *blocks; /* Two for each layer. */
    Norm final_norm;
    Linear head;

    ModelState *states;
    bool has_states;
    PageBlocks page_blocks;
    size_t layer_page_bytes_max;

    float *frequencies; /* On the host, and copied to scratch for each step. */
    Tensor rope_frequencies;
    Tensor angles;

    /* What a range of layers takes from the one before, and gives to the next. */
    Tensor hidden;
    Tensor selection; /* The positions that sparse attention sees, in a model that has it. */

    Tensor selected;
    Tensor logits;

    /* On the host, for a rank of several. */
    float *exchanged;
    uint32_t *own_tokens;
} Model;

typedef struct ModelLayout {
    Model *model;
    Arena *kv_cache;
    Arena *scratch; /* Other models use it too, so nothing in it outlasts a step. */
    Arena *host;    /* For records. */

    uint32_t page_count;
    uint32_t slot_count;
    uint32_t context_max;
    bool cache_is_fp8;

    uint32_t rows_max; /* In a step. */
    uint32_t spans_max;
    uint32_t logit_rows_max; /* At once; a step may ask for logits many times. */
} ModelLayout;

static inline bool model_has_head(const Model *model) {
    return model->layers.end == model->shape->layer_count;
}

/* Whether so many tensor-parallel ranks can share each layer. Their shares need not be even. */
bool model_check_ranks(const Shape *shape, uint32_t rank_count, Error *err);

/* Two halves of one layout, on a Model that has its first four members. A search may measure the
 * second without the first. Faults in the checkpoint are left in `weights`. */
void model_layout_weights(Model *model, Weights *weights);
void model_layout_work(ModelLayout *layout);

bool model_load(const Model *model, const Weights *weights, Arena staging, Progress progress,
                Error *err);

/* Cannot fail: the batch's spans already hold every page that it writes. */
void model_forward(const Model *model, const Batch *batch);

/* One sequence's windows and fixed states, in every layer. */
void model_copy_slot(const Model *model, uint32_t from, uint32_t to);

/* The logits of some rows of the last batch, or from a model that embeds, their normed hidden
 * states. Only these rows pay for the vocabulary, and a rank only for its own part of it. */
Tensor model_outputs(const Model *model, const uint32_t *rows, uint32_t count);

/* Copies them to the host, in rows `model_output_stride` floats apart. Every rank calls it for
 * logits, and only the first is given them. */
void model_read_outputs(const Model *model, Tensor outputs, float *values);
size_t model_output_stride(const Model *model);

#endif
