/* anthropic.h: Anthropic's Messages API. */
#ifndef SNUG_SERVER_ANTHROPIC_ANTHROPIC_H
#define SNUG_SERVER_ANTHROPIC_ANTHROPIC_H

#include "server/dialect.h"

extern const Api anthropic_messages_api;
extern const Api anthropic_count_tokens_api;
extern const Dialect anthropic_dialect;

/* The "error" member, of a body or of an event. */
void anthropic_put_error(JsonWriter *json, const Refusal *refusal);

#endif
