/* architecture.h: how llama.cpp's converter lays out each family that snug runs. */
#ifndef SNUG_CHECKPOINT_GGUF_ARCHITECTURE_H
#define SNUG_CHECKPOINT_GGUF_ARCHITECTURE_H

#include "checkpoint/gguf/header.h"

typedef struct Translation Translation;

typedef struct Architecture {
    const char *name;       /* In "general.architecture", and before each of its keys. */
    const char *model_type; /* transformers' name. */
    void (*translate_own)(Translation *translation); /* The settings that not all families have. */

    bool pairs_heads; /* The rows of a query or key head are in rotating pairs, not in halves. */
    bool folds_norms; /* The one that its norms add is in their weights. */
} Architecture;

/* NULL, with the reason, for one that snug does not run. */
const Architecture *gguf_architecture(const json_t *metadata, Error *err);

/* What config.json would say, on the heap. `stored` has GGUF's names. NULL on a fault. */
json_t *gguf_config(const Architecture *architecture, const json_t *metadata,
                    const TensorTable *stored, Error *err);

/* Adds each tensor of `stored` to `table` as the tensors that transformers would have saved. */
bool gguf_name_tensors(const Architecture *architecture, const json_t *config,
                       const TensorTable *stored, TensorTable *table, Error *err);

#endif
