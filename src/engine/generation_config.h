/* generation_config.h: a model's own sampling defaults and end-of-text tokens. */
#ifndef SNUG_ENGINE_GENERATION_CONFIG_H
#define SNUG_ENGINE_GENERATION_CONFIG_H

#include "base/json.h"
#include "engine/sampling.h"

#define EOS_TOKENS_MAX 32

typedef struct GenerationConfig {
    Sampling sampling;
    uint32_t eos[EOS_TOKENS_MAX];
    uint32_t eos_count;
} GenerationConfig;

/* `path` is generation_config.json, or NULL. The EOS tokens of both files count. */
bool generation_config_load(GenerationConfig *generation, const json_t *model_config,
                            const char *path, Arena workspace, Error *err);

bool generation_config_add_eos(GenerationConfig *generation, uint32_t token, Error *err);

#endif
