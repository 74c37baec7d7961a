/* prompts.h: a field that holds a string, token ids, or a list of either. */
#ifndef SNUG_SERVER_OPENAI_PROMPTS_H
#define SNUG_SERVER_OPENAI_PROMPTS_H

#include "server/api.h"

bool prompts_read(const Call *call, const char *field, Tokens *prompts, uint32_t capacity,
                  uint32_t *count, Error *err);

#endif
