/* exchange.h: what a rank trades with its group in a step. All of it passes through the host, so
 * a back end that records its ops runs them up to here. */
#ifndef SNUG_MODEL_EXCHANGE_H
#define SNUG_MODEL_EXCHANGE_H

#include "model/model.h"

/* The tokens whose rows of the embedding and the head the rank holds. */
static inline Slice vocabulary_slice(const Shape *shape, Share share) {
    return share_slice(share, shape->vocab_size, 1);
}

/* Every rank sends as many logits as the first holds, so gathered rows end in some padding. */
static inline uint32_t exchange_logit_count(const Model *model) {
    return vocabulary_slice(model->shape, (Share){0, model->share.count}).count;
}

void exchange_layout(ModelLayout *layout);

/* Each token's row comes from the rank that holds it. */
void exchange_embed(const Model *model, Tensor hidden, const Batch *batch);

/* The all-reduce that ends a block. */
void exchange_sum(const Model *model, Tensor hidden);

/* Into the first rank's `values`. */
void exchange_gather(const Model *model, Tensor logits, float *values);

#endif
