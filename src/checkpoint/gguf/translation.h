/* translation.h: carries settings from GGUF's metadata into a config, under transformers' names.
 * Keys are given without the architecture's name before them. The first fault is kept and the
 * work goes on, so that callers check once. */
#ifndef SNUG_CHECKPOINT_GGUF_TRANSLATION_H
#define SNUG_CHECKPOINT_GGUF_TRANSLATION_H

#include "checkpoint/gguf/architecture.h"

struct Translation {
    const Architecture *architecture;
    const json_t *metadata;
    const TensorTable *stored;

    json_t *config;
    json_t *rope; /* Its "rope_parameters". */
    uint32_t layer_count;

    bool failed;
    Error *err;
};

/* NULL where the file leaves it out. */
json_t *setting_find(const Translation *translation, const char *key);

uint32_t setting_size(Translation *translation, const char *key);
uint32_t setting_size_or(Translation *translation, const char *key, uint32_t fallback);

/* As it is, if the file has it. The family checks it. */
void setting_copy(Translation *translation, const char *key, json_t *object, const char *name);

void setting_refuse(Translation *translation, const char *key, const char *why);

/* A flag for each layer, as a list of `yes` and `no`, if the file has it. */
void setting_copy_layers(Translation *translation, const char *key, const char *name,
                         const char *yes, const char *no);

/* Takes over `value`, which is NULL if memory ran out. */
void translation_put_in(Translation *translation, json_t *object, const char *name, json_t *value);
void translation_put(Translation *translation, const char *name, json_t *value);
void translation_put_size(Translation *translation, const char *name, uint32_t size);

bool translation_has_tensor(const Translation *translation, const char *name);

#endif
