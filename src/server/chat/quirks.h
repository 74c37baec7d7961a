/* quirks.h: mends a history that this model's template would refuse, or drop a part of.
 * Each change is local, so a longer history still begins with the same prompt. */
#ifndef SNUG_SERVER_CHAT_QUIRKS_H
#define SNUG_SERVER_CHAT_QUIRKS_H

#include "server/api.h"
#include "server/chat/chat.h"

/* After messages_prepare, inside json_with_arena. */
void quirks_mend(const Call *call, Chat *chat);

#endif
