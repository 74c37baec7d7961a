/* openai.h: OpenAI's API, with the extensions that vLLM made common. */
#ifndef SNUG_SERVER_OPENAI_OPENAI_H
#define SNUG_SERVER_OPENAI_OPENAI_H

#include "server/chat/prompt.h"
#include "server/dialect.h"

extern const Api openai_chat_api;
extern const Api openai_completions_api;
extern const Api openai_embeddings_api;
extern const Dialect openai_dialect;

/* The "error" member, of a body or of an event. */
void openai_put_error(JsonWriter *json, const Refusal *refusal);

bool openai_translate(const Call *call, Chat *chat, Error *err);

#endif
