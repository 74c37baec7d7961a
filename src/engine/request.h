/* request.h: the one request type that every API translates to.
 * A request is one block of its sender's memory, sized beforehand for all that it can produce, so
 * a slow reader never holds up the engine. The engine writes it; see output.h for reading it. */
#ifndef SNUG_ENGINE_REQUEST_H
#define SNUG_ENGINE_REQUEST_H

#include "engine/sampling.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer.h"

typedef struct Request Request;

typedef enum Finish {
    FINISH_NONE,
    FINISH_END_TOKEN, /* An EOS, or one of the request's stop tokens. */
    FINISH_STOP_STRING,
    FINISH_LENGTH,
    FINISH_CANCELLED,
} Finish;

/* The sender has checked that the prompt is not empty, that every id is inside the vocabulary,
 * that no stop string is empty, and that prompt.count + max_tokens <= max_model_len. */
typedef struct RequestSpec {
    Tokens prompt;
    uint32_t max_tokens; /* 0 only reads the prompt. */
    uint32_t min_tokens; /* End tokens and stop strings count only after so many. */
    Sampling sampling;

    /* NULL for free text. Needs a tokenizer, and overrides `ignore_eos`. */
    const Grammar *grammar;

    const Text *stop_strings; /* Need a tokenizer. */
    uint32_t stop_string_count;
    Tokens stop_tokens;
    bool ignore_eos;
    bool keep_special_tokens; /* In the output's text. An echo keeps those that were sent. */
    bool prompt_is_bare;      /* The tokenizer put nothing around it, such as a BOS. */

    /* Whether the output starts a text of its own, as a chat answer does, and does not continue
     * the prompt's: see tokenizer_strips_first_space. */
    bool starts_text;

    bool logprobs;
    bool prompt_logprobs;  /* Needs `logprobs`. */
    uint32_t top_logprobs; /* Alternatives a token, up to TOP_LOGPROBS_MAX. */

    /* For a model that embeds, and then required, with a max_tokens of 0: how many leading
     * dimensions of the last token's hidden state to give. */
    uint32_t embedding_dims;
} RequestSpec;

/* Copies all that `spec` points to. NULL while the arena is measuring, when no token ids are
 * read. A real arena must start on an ARENA_ALIGN boundary. */
Request *request_layout(Arena *arena, const RequestSpec *spec);

/* The request's own copy. */
const RequestSpec *request_spec(const Request *request);

/* Safe from any thread at any time; everything it counts may be read. */
typedef struct RequestProgress {
    uint32_t generated; /* Output tokens, an end token included. */
    size_t text_bytes;  /* Output bytes that cannot be part of a stop string. */
    Finish finish;
} RequestProgress;

RequestProgress request_progress(const Request *request);

/* Positions count from the start of the prompt, through the output. */
uint32_t request_token(const Request *request, uint32_t position);

/* From the model's own distribution, before any sampling setting. */
typedef struct Logprobs {
    float chosen;
    const TokenScore *top; /* Most likely first. */
    uint32_t top_count;
} Logprobs;

/* False where none was asked for, and at position 0. The prompt's are there once a token was
 * generated, or the request finished without being cancelled. */
bool request_logprobs(const Request *request, uint32_t position, Logprobs *logprobs);

/* These are for a finished request. */
const float *request_embedding(const Request *request); /* Of unit length. */
uint32_t request_cached_tokens(const Request *request); /* Of the prompt, from the prefix cache. */
Text request_stop_string(const Request *request);       /* The one that matched, or empty. */

#endif
