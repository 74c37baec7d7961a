/* conversation.h: OpenAI's messages and tools, as the prompt that the model's template makes. */
#ifndef SNUG_SERVER_OPENAI_CONVERSATION_H
#define SNUG_SERVER_OPENAI_CONVERSATION_H

#include "server/api.h"

/* Reads messages, tools, tool_choice, chat_template_kwargs, add_generation_prompt and
 * add_special_tokens. Changes the body's messages to the form that templates expect. */
bool conversation_tokenize(const Call *call, Tokens *prompt, Error *err);

#endif
