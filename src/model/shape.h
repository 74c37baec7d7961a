/* shape.h: what a config.json says about a model, checked. */
#ifndef SNUG_MODEL_SHAPE_H
#define SNUG_MODEL_SHAPE_H

#include "base/dtype.h"
#include "model/rope.h"

/* Far above any real model, and low enough that sums of widths stay inside 32 bits. */
#define LAYERS_MAX 1024
#define HEADS_MAX 1024
#define WIDTH_MAX (1U << 20)
#define VOCAB_MAX (1U << 22)
#define CONTEXT_MAX (1U << 24)

typedef struct Family Family;

typedef struct LayerShape {
    uint32_t window; /* 0 for full attention. */
    bool rotates;
} LayerShape;

typedef struct Shape {
    const Family *family;
    DType dtype; /* The config's word, used only when there are no tensor headers to ask. */

    uint32_t vocab_size;
    uint32_t width;
    uint32_t ffn_width;
    uint32_t head_count;
    uint32_t kv_head_count;
    uint32_t head_dim;
    uint32_t context_max;
    float norm_epsilon;
    Rope rope;

    bool tied_head;
    bool qkv_bias;
    bool attention_out_bias;
    bool ffn_bias;
    bool qk_norm;

    uint32_t layer_count;
    LayerShape layers[LAYERS_MAX];
} Shape;

/* Refuses, by name, a family or a setting that snug does not run. */
bool shape_read(const json_t *config, Shape *shape, Error *err);

/* Keys and values at 16 bits, before a back end's padding. */
size_t shape_kv_bytes_per_token(const Shape *shape);

/* For a setting that has no safe default. */
bool config_require(const json_t *object, const char *key, Error *err);

#endif
