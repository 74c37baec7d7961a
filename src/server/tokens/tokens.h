/* tokens.h: /tokenize and /detokenize, as vLLM has them. */
#ifndef SNUG_SERVER_TOKENS_TOKENS_H
#define SNUG_SERVER_TOKENS_TOKENS_H

#include "server/api.h"

extern const Api tokenize_api;
extern const Api detokenize_api;

#endif
