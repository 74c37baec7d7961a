/* translate.h: a Responses request as a Chat. */
#ifndef SNUG_SERVER_RESPONSES_TRANSLATE_H
#define SNUG_SERVER_RESPONSES_TRANSLATE_H

#include "server/chat/prompt.h"

bool responses_translate(const Call *call, Chat *chat, Error *err);

#endif
