/* translate.h: a Messages request as a Chat. */
#ifndef SNUG_SERVER_ANTHROPIC_TRANSLATE_H
#define SNUG_SERVER_ANTHROPIC_TRANSLATE_H

#include "server/chat/prompt.h"

bool anthropic_translate(const Call *call, Chat *chat, Error *err);

#endif
