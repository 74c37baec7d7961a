/* served_model.h: a loaded model, as those who send it requests see it. */
#ifndef SNUG_ENGINE_SERVED_MODEL_H
#define SNUG_ENGINE_SERVED_MODEL_H

#include "engine/engine.h"
#include "text/chat_template.h"

typedef struct ServedModel {
    const char *name;
    Engine *engine;
    const Tokenizer *tokenizer;        /* NULL when the checkpoint has none. */
    const ChatTemplate *chat_template; /* Likewise. */
    Sampling default_sampling;         /* From generation_config.json; the seed is not set. */
    uint32_t vocab_size;
    uint32_t max_model_len;
    uint32_t biases_max; /* Of one request, where steps cross a wire; else 0 for no limit. */
} ServedModel;

#endif
