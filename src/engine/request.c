#include <math.h>

#include "engine/request_state.h"

/* Of the 64 bits of progress, the rest count text: TOKEN_BYTES_MAX for each token. */
#define FINISH_BITS 3
#define GENERATED_BITS 25

static void *copy_array(Arena *arena, const void *items, size_t count, size_t item_bytes) {
    void *copy = arena_take(arena, count, item_bytes);
    if (copy && count > 0) memcpy(copy, items, count * item_bytes);
    return copy;
}

static void stops_layout(Request *request, Arena *arena, const RequestSpec *spec) {
    Text *texts = arena_take(arena, spec->stop_string_count, sizeof *texts);
    request->stops = arena_take(arena, spec->stop_string_count, sizeof *request->stops);
    request->spec.stop_strings = texts;

    for (uint32_t i = 0; i < spec->stop_string_count; i++) {
        StopString stop = stop_string_layout(arena, spec->stop_strings[i]);
        if (arena_is_measuring(arena)) continue;

        request->stops[i] = stop;
        texts[i] = stop.text;
    }
}

Request *request_layout(Arena *arena, const RequestSpec *spec) {
    Request *kept = arena_take(arena, 1, sizeof *kept);
    Request request = {
        .spec = *spec,
        .length = spec->prompt.count,
        .first_scored = spec->logprobs && spec->prompt_logprobs ? 1 : spec->prompt.count,
        .at_text_start = spec->starts_text,
    };
    request.next_scored = request.first_scored;

    size_t length_max = (size_t)spec->prompt.count + spec->max_tokens;
    size_t scored = spec->logprobs ? sub_sat(length_max, request.first_scored) : 0;

    request.tokens = arena_take(arena, length_max, sizeof *request.tokens);
    request.logprobs = arena_take(arena, scored, sizeof *request.logprobs);
    request.top = arena_take(arena, scored, spec->top_logprobs * sizeof *request.top);

    request.embedding = arena_take(arena, spec->embedding_dims, sizeof *request.embedding);

    request.spec.prompt.ids = request.tokens;
    request.spec.stop_tokens.ids =
        copy_array(arena, spec->stop_tokens.ids, spec->stop_tokens.count, sizeof(uint32_t));
    request.spec.sampling.biases =
        copy_array(arena, spec->sampling.biases, spec->sampling.bias_count, sizeof(TokenScore));
    stops_layout(&request, arena, spec);
    if (spec->grammar) request.matcher = matcher_layout(arena, spec->grammar);
    if (arena_is_measuring(arena)) return NULL;

    if (spec->grammar) {
        request.spec.grammar = matcher_grammar(request.matcher);
        request.spec.ignore_eos = false;
    }

    CHECK(spec->prompt.count > 0 && spec->top_logprobs <= TOP_LOGPROBS_MAX);
    memcpy(request.tokens, spec->prompt.ids, spec->prompt.count * sizeof *request.tokens);
    *kept = request;
    return kept;
}

const RequestSpec *request_spec(const Request *request) {
    return &request->spec;
}

static void publish(Request *request, size_t text_bytes, Finish finish) {
    uint64_t generated = request->length - request->spec.prompt.count;
    atomic_store(&request->progress,
                 ((uint64_t)text_bytes << GENERATED_BITS | generated) << FINISH_BITS | finish);
}

RequestProgress request_progress(const Request *request) {
    uint64_t packed = atomic_load(&request->progress);
    return (RequestProgress){
        .finish = (Finish)(packed % (1U << FINISH_BITS)),
        .generated = (uint32_t)((packed >> FINISH_BITS) % (1U << GENERATED_BITS)),
        .text_bytes = packed >> (FINISH_BITS + GENERATED_BITS),
    };
}

uint32_t request_token(const Request *request, uint32_t position) {
    return request->tokens[position];
}

bool request_logprobs(const Request *request, uint32_t position, Logprobs *logprobs) {
    if (!request->spec.logprobs || position < request->first_scored) return false;

    size_t index = position - request->first_scored;
    *logprobs = (Logprobs){
        .chosen = request->logprobs[index],
        .top = request->top + index * request->spec.top_logprobs,
        .top_count = request->top_count,
    };
    return true;
}

const float *request_embedding(const Request *request) {
    return request->embedding;
}

uint32_t request_cached_tokens(const Request *request) {
    return request->cached_tokens;
}

Text request_stop_string(const Request *request) {
    return request->matched_stop;
}

/* Clients cut an echo off by its length, so it has to be the text that they sent. */
static bool is_left_out(const Request *request, const Tokenizer *tokenizer, uint32_t position) {
    const RequestSpec *spec = &request->spec;
    if (spec->keep_special_tokens) return false;

    if (position < spec->prompt.count)
        return !spec->prompt_is_bare && tokenizer_is_affix(tokenizer, spec->prompt, position);
    return tokenizer_is_special(tokenizer, request->tokens[position]);
}

Text request_token_text(const Request *request, const Tokenizer *tokenizer, uint32_t position,
                        bool *at_text_start) {
    if (!tokenizer || is_left_out(request, tokenizer, position)) return text_of("");

    Text text = tokenizer_bytes(tokenizer, request->tokens[position]);
    if (text.length == 0) return text_of("");

    bool strips = *at_text_start && tokenizer_strips_first_space(tokenizer) && text.data[0] == ' ';
    *at_text_start = false;
    return text_after(text, strips ? 1 : 0);
}

void request_finish(Request *request, Finish finish) {
    publish(request, request->text_bytes, finish);
}

static bool contains(Tokens tokens, uint32_t token) {
    for (uint32_t i = 0; i < tokens.count; i++)
        if (tokens.ids[i] == token) return true;
    return false;
}

static uint32_t generated_count(const Request *request) {
    return request->length - request->spec.prompt.count;
}

/* Adds text up to the first stop string that it completes, which is then cut off. */
static void add_text(Request *request, Text text) {
    bool may_stop = generated_count(request) > request->spec.min_tokens;

    for (size_t at = 0; at < text.length && request->matched_stop.length == 0; at++) {
        request->text_bytes++;

        for (uint32_t i = 0; i < request->spec.stop_string_count; i++) {
            StopString *stop = &request->stops[i];
            if (may_stop && stop_string_push(stop, text.data[at]) &&
                stop->text.length > request->matched_stop.length)
                request->matched_stop = stop->text;
        }
    }
    request->text_bytes -= request->matched_stop.length;
}

static size_t held_back_bytes(const Request *request) {
    size_t longest = 0;
    for (uint32_t i = 0; i < request->spec.stop_string_count; i++)
        longest = max_size(longest, request->stops[i].matched);
    return longest;
}

static EndTokens end_tokens(const Request *request, const Ending *ending) {
    return (EndTokens){
        .of_model = request->spec.ignore_eos ? (Tokens){0} : ending->eos,
        .of_request = request->spec.stop_tokens,
        .are_put_off = generated_count(request) < request->spec.min_tokens,
    };
}

bool request_is_masked(const Request *request) {
    return request->matcher || generated_count(request) < request->spec.min_tokens;
}

const uint64_t *request_mask(Request *request, const Ending *ending) {
    if (!request_is_masked(request)) return NULL;

    EndTokens ends = end_tokens(request, ending);
    return masker_mask(ending->masker, ending->tokenizer, request->matcher, &ends);
}

static void append(Request *request, uint32_t token, const Ending *ending) {
    const RequestSpec *spec = &request->spec;
    EndTokens ends = end_tokens(request, ending);
    bool is_end = contains(ends.of_model, token) || contains(ends.of_request, token);

    /* The model has no end token, or no token for a byte that must come, or its logits are NaN. */
    if (request->matcher && !is_end &&
        !masker_advance(ending->masker, ending->tokenizer, request->matcher, token)) {
        bool is_whole = masker_may_end(ending->masker, request->matcher);
        request_finish(request, is_whole ? FINISH_END_TOKEN : FINISH_LENGTH);
        return;
    }

    uint32_t position = request->length++;
    request->tokens[position] = token;

    if (is_end) {
        request_finish(request, FINISH_END_TOKEN);
        return;
    }

    add_text(request,
             request_token_text(request, ending->tokenizer, position, &request->at_text_start));

    if (request->matched_stop.length > 0)
        request_finish(request, FINISH_STOP_STRING);
    else if (request->length == spec->prompt.count + spec->max_tokens)
        request_finish(request, FINISH_LENGTH);
    else
        publish(request, request->text_bytes - held_back_bytes(request), FINISH_NONE);
}

static void record_logprobs(Request *request, uint32_t position, const SampleResult *result) {
    CHECK(position == request->next_scored++);
    size_t index = position - request->first_scored;

    /* Only once, before any reader may look. */
    if (index == 0) request->top_count = result->top_count;

    request->logprobs[index] = result->logprob;
    memcpy(request->top + index * request->spec.top_logprobs, result->top,
           result->top_count * sizeof *result->top);
}

static void record_embedding(Request *request, const float *hidden) {
    uint32_t dims = request->spec.embedding_dims;
    double squares = 0;
    for (uint32_t i = 0; i < dims; i++) squares += (double)hidden[i] * hidden[i];

    double scale = squares > 0 ? 1 / sqrt(squares) : 0;
    for (uint32_t i = 0; i < dims; i++) request->embedding[i] = (float)(hidden[i] * scale);
}

void request_accept(Request *request, const Sample *sample, const SampleResult *result,
                    const Ending *ending) {
    if (sample->wants_hidden) record_embedding(request, result->hidden);
    if (sample->wants_logprobs) record_logprobs(request, sample->position, result);
    if (sample->sampling) append(request, result->token, ending);
}

void queue_push(RequestQueue *queue, Request *request) {
    request->next = NULL;

    if (queue->count++ > 0)
        queue->last->next = request;
    else
        queue->first = request;
    queue->last = request;
}

void queue_push_front(RequestQueue *queue, Request *request) {
    request->next = queue->first;
    queue->first = request;
    if (queue->count++ == 0) queue->last = request;
}

Request *queue_pop(RequestQueue *queue) {
    if (queue->count == 0) return NULL;

    Request *request = queue->first;
    queue->first = request->next;
    queue->count--;
    return request;
}
