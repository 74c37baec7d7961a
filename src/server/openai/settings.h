/* settings.h: the fields that chat and completions share. */
#ifndef SNUG_SERVER_OPENAI_SETTINGS_H
#define SNUG_SERVER_OPENAI_SETTINGS_H

#include "server/openai/answer.h"

/* Prompts times `n`. */
#define CHOICES_MAX 256

typedef struct Settings {
    RequestSpec spec; /* For every choice, less its prompt. */
    AnswerOptions options;
    bool has_seed;
} Settings;

/* Adds to what the caller has set: the format, `echo`, the logprobs and the default max_tokens. */
bool settings_read(const Call *call, Settings *settings, Error *err);

/* A request for each of the `n` choices of each prompt. */
bool settings_draft(const Call *call, const Settings *settings, const Tokens *prompts,
                    uint32_t prompt_count, Draft *draft, Refusal *refusal);

#endif
