/* prompt.h: from an API's body, through a Chat and the model's template, to tokens. */
#ifndef SNUG_SERVER_CHAT_PROMPT_H
#define SNUG_SERVER_CHAT_PROMPT_H

#include "server/api.h"
#include "server/chat/chat.h"

/* All that an API has to know about conversations. It starts from a chat with no messages, runs
 * inside json_with_arena, and may change the body. */
typedef bool (*ChatTranslator)(const Call *call, Chat *chat, Error *err);

typedef struct ChatPrompt {
    Chat chat; /* With no tools, if none may be called. */
    Tokens tokens;
    ReplyFormat format;
    ReplyStart start;
} ChatPrompt;

/* Also reads chat_template_kwargs, add_generation_prompt and add_special_tokens. */
bool chat_prompt_read(const Call *call, ChatTranslator translate, ChatPrompt *prompt, Error *err);

#endif
