/* client.h: makes up a request, and checks its answer against the toy model run from nothing. */
#ifndef SNUG_TESTS_SIMULATOR_CLIENT_H
#define SNUG_TESTS_SIMULATOR_CLIENT_H

#include "toy_model.h"

#include <math.h>

#include "engine/engine.h"

#define REQUEST_BYTES (4 * KIB)

typedef struct Client {
    Request *request; /* NULL while the client is idle. */
    uint8_t *memory;
    uint64_t number; /* In the order of arrival. */

    bool has_cancelled;
    bool has_outlived_grace;
    bool awaits_step_end;
    bool is_released;

    uint32_t generated;   /* At the last look. */
    uint64_t last_moved;  /* The turn of its latest token. */
    uint64_t cancel_turn; /* Of its engine. */
} Client;

/* The latest answer, which the next turn of a conversation starts with. */
typedef struct Transcript {
    uint32_t tokens[TOY_CONTEXT];
} Transcript;

static inline void note_news(void *context, bool released) {
    Client *client = context;
    CHECK(client->request && !client->is_released);
    client->is_released = released;
    client->awaits_step_end = !released;
}

static inline void note_step_end(void *context) {
    Client *client = context;
    CHECK(client->request && !client->is_released);
    client->awaits_step_end = false;
}

/* Mostly zeros, so that prompts share prefixes, and equal pages follow unequal ones. */
static inline uint32_t draw_prompt(Transcript *prompt, const Transcript *last, uint64_t *random) {
    *prompt = random_below(random, 3) == 0 ? *last : (Transcript){0};

    for (uint32_t changes = random_below(random, 3); changes > 0; changes--)
        prompt->tokens[random_below(random, TOY_CONTEXT)] = random_below(random, TOY_VOCAB);
    return 1 + random_below(random, random_below(random, 2) ? TOY_CONTEXT : 40);
}

static inline void client_send(Client *client, Engine *engine, const Transcript *last,
                               uint64_t *random) {
    Transcript prompt;
    uint32_t count = draw_prompt(&prompt, last, random);
    uint32_t stop_token = 1 + random_below(random, TOY_VOCAB - 1);
    RequestSpec spec = {.prompt = {prompt.tokens, count},
                        .embedding_dims = engine_embedding_dims(engine)};

    if (spec.embedding_dims == 0) {
        spec.max_tokens = random_below(random, TOY_CONTEXT - count + 1);
        spec.sampling.seed = random_below(random, 2);
        spec.logprobs = true;
        spec.prompt_logprobs = random_below(random, 4) == 0;
        spec.stop_tokens = (Tokens){&stop_token, random_below(random, 2)};
        if (random_below(random, 3) == 0)
            spec.min_tokens = random_below(random, spec.max_tokens + 1);
    }

    client->request =
        request_layout(&(Arena){.base = client->memory, .size = REQUEST_BYTES}, &spec);
    engine_submit(engine, client->request, (Listener){note_news, client, note_step_end});
}

static inline void check_score(const Request *request, uint32_t position, uint64_t context) {
    const RequestSpec *spec = request_spec(request);
    Logprobs logprobs = {0};
    bool is_scored = request_logprobs(request, position, &logprobs);

    CHECK(is_scored == (position >= spec->prompt.count || spec->prompt_logprobs));
    CHECK(!is_scored || logprobs.chosen == toy_score(context));
}

/* Returns whether it is a stop token. */
static inline bool check_token(const Request *request, uint32_t position, uint64_t context) {
    const RequestSpec *spec = request_spec(request);
    uint64_t stops = spec->stop_tokens.count > 0 ? 1U << spec->stop_tokens.ids[0] : 0;
    bool may_stop = position - spec->prompt.count >= spec->min_tokens;

    uint32_t token = toy_token(context, spec->sampling.seed, may_stop ? UINT64_MAX : ~stops);
    CHECK(request_token(request, position) == token);
    return stops >> token & 1;
}

/* What a cancelled request has so far must be right too. */
static inline void check_answer(const Request *request, Transcript *transcript) {
    const RequestSpec *spec = request_spec(request);
    RequestProgress progress = request_progress(request);
    if (progress.finish == FINISH_CANCELLED && progress.generated == 0) return;

    uint64_t context = 0;
    bool has_stopped = false;

    for (uint32_t position = 0; position < spec->prompt.count + progress.generated; position++) {
        CHECK(!has_stopped);
        if (position > 0) check_score(request, position, context);
        if (position >= spec->prompt.count) has_stopped = check_token(request, position, context);

        transcript->tokens[position] = request_token(request, position);
        context += toy_cell(context, transcript->tokens[position]);
    }
    if (progress.finish == FINISH_CANCELLED) return;

    CHECK(progress.finish == (has_stopped ? FINISH_END_TOKEN : FINISH_LENGTH));
    CHECK(has_stopped || progress.generated == spec->max_tokens);

    const float *embedding = request_embedding(request);
    if (spec->embedding_dims > 0)
        CHECK(fabsf(embedding[1] / embedding[0] / toy_score(context) - 1) < 1e-6F);
}

/* Spoils the request, so that the engine or a step cannot go on using it unseen. */
static inline void client_leave(Client *client) {
    memset(client->memory, 0xA5, REQUEST_BYTES);
    *client = (Client){.memory = client->memory};
}

#endif
