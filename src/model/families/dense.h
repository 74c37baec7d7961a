/* dense.h: the settings that Llama defined and most families keep. Every layer starts as attention
 * and a dense feed-forward, and a family changes what differs. */
#ifndef SNUG_MODEL_FAMILIES_DENSE_H
#define SNUG_MODEL_FAMILIES_DENSE_H

#include "model/block.h"
#include "model/family.h"

/* What transformers assumes for a setting that a config leaves out. */
typedef struct DenseDefaults {
    uint32_t context;
    uint32_t kv_head_count; /* 0 for as many as there are heads. */
    uint32_t head_dim;      /* 0 for the width over the heads. */
    float rope_theta;
    bool tied_head;
    float rotated_share;   /* 0 for a family whose heads always rotate whole. */
    float norm_epsilon;    /* 0 for 1e-6. */
    bool has_only_experts; /* No layer has a dense feed-forward, so its width may be left out. */
} DenseDefaults;

bool dense_read_shape(const json_t *config, DenseDefaults defaults, Shape *shape, Error *err);

/* "sliding_window", where null means none and leaving it out means `fallback`. */
bool dense_read_window(const json_t *config, uint32_t fallback, uint32_t *window, Error *err);

/* Where the config has "layer_types", it overrules the windows that the family worked out. */
bool dense_read_layer_types(const json_t *config, uint32_t window, Shape *shape, Error *err);

/* "attention_bias", which covers all four of attention's linears. */
bool dense_read_attention_bias(const json_t *config, Shape *shape, Error *err);

#endif
