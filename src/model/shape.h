/* shape.h: what a config.json says about a model, checked. */
#ifndef SNUG_MODEL_SHAPE_H
#define SNUG_MODEL_SHAPE_H

#include "checkpoint/checkpoint.h"
#include "model/blocks/delta_net.h"
#include "model/blocks/experts.h"
#include "model/blocks/latent.h"
#include "model/quantization.h"
#include "model/rope.h"

/* Far above any real model, and low enough that sums of widths stay inside 32 bits. */
#define LAYERS_MAX 1024
#define HEADS_MAX 1024
#define WIDTH_MAX (1U << 20)
#define VOCAB_MAX (1U << 22)
#define CONTEXT_MAX (1U << 24)

/* Of all layers together. A layout names every one, so this bounds the time that a plan takes. */
#define MODEL_EXPERTS_MAX (1U << 17)

typedef struct Family Family;

typedef struct Block Block;

typedef struct LayerShape {
    const Block *mixer; /* Between tokens: attention, or what stands in for it. */
    const Block *ffn;
    uint32_t window; /* 0 for full attention. */
    bool rotates;
    bool indexes; /* Chooses the tokens that sparse attention sees, here and in the layers after. */
} LayerShape;

typedef struct Shape {
    const Family *family;
    DType dtype; /* The config's word, used only when there are no tensor headers to ask. */

    Quantization quantization;
    const char *prefix; /* Before "layers.", "embed_tokens" and "norm" in tensor names. */
    bool embeds;        /* Gives embeddings, and no logits. */

    /* A multiple of the inputs that share a scale in any of its matrices, quantized here or not. */
    uint32_t block_width;

    uint32_t vocab_size;
    uint32_t width;
    uint32_t ffn_width;
    uint32_t head_count;
    uint32_t kv_head_count;
    uint32_t head_dim;
    uint32_t context_max;
    float norm_epsilon;
    Rope rope;
    uint32_t rope_dims; /* The dimensions of a head that rotate. */

    bool tied_head;
    bool qkv_bias;
    bool attention_out_bias;
    bool ffn_bias;
    bool qk_norm;
    bool has_sinks;
    bool gates_heads;
    bool norms_add_one; /* A norm multiplies by 1 + its weight. */

    ExpertShape experts;
    LatentShape latent;
    DeltaNetShape delta_net;

    uint32_t layer_count;
    LayerShape layers[LAYERS_MAX];
} Shape;

/* Refuses, by name, a family or a setting that snug does not run. */
bool shape_read(const Checkpoint *checkpoint, Shape *shape, Error *err);

/* Held once, and before a back end's padding. */
typedef struct CacheNeed {
    size_t token_bytes;    /* In the layers that grow with the context. */
    size_t sequence_bytes; /* In windows and fixed states. */
} CacheNeed;

CacheNeed shape_cache_need(const Shape *shape, bool is_fp8);

/* For a setting that has no safe default. */
bool config_require(const json_t *object, const char *key, Error *err);

/* Leaves *dtype as it was unless the config names one. */
bool config_read_dtype(const json_t *config, DType *dtype, Error *err);

#endif
