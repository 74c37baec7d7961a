/* messages.h: checks a chat's messages and tools, and puts them in the form that templates expect.
 * All of it allocates, and is for use inside json_with_arena. */
#ifndef SNUG_SERVER_CHAT_MESSAGES_H
#define SNUG_SERVER_CHAT_MESSAGES_H

#include "server/api.h"
#include "server/chat/chat.h"

/* Afterwards every message has one of four roles, a string as its content, and no nulls. */
bool messages_prepare(const Call *call, Chat *chat, Error *err);

/* Tool arguments come as objects or as JSON in strings, and a template takes only one of these.
 * The first gives a copy with objects, or NULL with an error. The second changes the messages to
 * strings, and returns whether they have any calls. */
json_t *messages_decode_arguments(const Call *call, json_t *messages, Error *err);
bool messages_encode_arguments(json_t *messages);

#endif
