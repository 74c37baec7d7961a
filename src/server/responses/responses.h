/* responses.h: OpenAI's Responses API, without stored state. */
#ifndef SNUG_SERVER_RESPONSES_RESPONSES_H
#define SNUG_SERVER_RESPONSES_RESPONSES_H

#include "server/api.h"

extern const Api responses_api;

#endif
