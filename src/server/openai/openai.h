/* openai.h: OpenAI's API, with the extensions that vLLM made common. */
#ifndef SNUG_SERVER_OPENAI_OPENAI_H
#define SNUG_SERVER_OPENAI_OPENAI_H

#include "server/api.h"
#include "server/catalog.h"

extern const Api openai_chat_api;
extern const Api openai_completions_api;
extern const Api openai_embeddings_api;

void openai_write_error(JsonWriter *json, const Refusal *refusal);

/* `created` is in seconds since 1970. */
void openai_write_model(JsonWriter *json, const ServedModel *model, int64_t created);
void openai_write_models(JsonWriter *json, const Catalog *catalog, OfferSet allowed,
                         int64_t created);

#endif
