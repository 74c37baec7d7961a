/* quantization.h: what config.json says about the format of the weights.
 * Where there are tensor headers, they have the last word on each linear. */
#ifndef SNUG_MODEL_QUANTIZATION_H
#define SNUG_MODEL_QUANTIZATION_H

#include "backend/encoding.h"
#include "base/json.h"

#define TENSOR_NAME_MAX 160

#define CHOOSE_FORMAT "choose the model's BF16, FP8, MXFP4 or NVFP4 checkpoint"

typedef struct Quantization {
    const char *unservable; /* The name of a format that can be planned and not run, or NULL. */

    Encoding encoding;
    uint32_t group;     /* In AWQ and GPTQ. 0 is a whole row. */
    bool packs_columns; /* GPTQ fills a word along the inputs, and AWQ along the outputs. */

    /* Arrays in the config, of the modules that are left plain. Any may be NULL. */
    const json_t *ignored[3];
} Quantization;

/* Refuses, by name, a method or a setting that snug cannot size. */
bool quantization_read(const json_t *config, Quantization *quantization, Error *err);

/* The last answer about a layer's experts, which are too many to match one by one. */
typedef struct IgnoreMemo {
    char experts[TENSOR_NAME_MAX];
    bool is_ignored;
} IgnoreMemo;

/* Whether the config leaves a module, such as "model.layers.0.mlp.up_proj", plain. */
bool quantization_ignores(const Quantization *quantization, const char *module, IgnoreMemo *memo);

/* For quantization_read: that `list` holds names, globs and "re:" patterns that compile. */
bool quantization_check_ignored(const json_t *list, Error *err);

#endif
