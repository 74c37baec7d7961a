/* passes.h: the passes, and parts of passes, that chat and completions share. */
#ifndef SNUG_SERVER_OPENAI_PASSES_H
#define SNUG_SERVER_OPENAI_PASSES_H

#include "server/openai/answer.h"
#include "server/token_name.h"

/* With return_token_ids: "token_ids" for the output, and "prompt_token_ids" in a first span. */
extern const Pass token_ids_pass;
extern const Pass prompt_ids_pass;

/* A pass's `token`, inside a string that its `begin` opened. */
bool pass_write_text(const Span *span, const OutputEvent *event, uint32_t piece, JsonWriter *json);

/* A pass's `end`. */
void pass_end_array(const Span *span, JsonWriter *json);

/* Opens "logprobs" and its first list, or writes a null and returns false. */
bool pass_begin_logprobs(const Span *span, const char *first_list, JsonWriter *json);

/* A pass's `end`, for the last list of "logprobs". */
void pass_end_logprobs(const Span *span, JsonWriter *json);

Text pass_token_name(const Span *span, uint32_t token, TokenName *name);
void pass_put_logprob(JsonWriter *json, const char *key, float logprob);

#endif
