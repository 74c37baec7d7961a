/* settings.h: the fields that chat and completions share. */
#ifndef SNUG_SERVER_OPENAI_SETTINGS_H
#define SNUG_SERVER_OPENAI_SETTINGS_H

#include "server/generation.h"
#include "server/openai/answer.h"

/* Adds to what the caller has set: the format, `echo`, the logprobs and the default max_tokens. */
bool settings_read(const Call *call, Generation *generation, AnswerOptions *options, Error *err);

#endif
