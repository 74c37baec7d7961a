/* chat.c: /v1/chat/completions. */
#include "server/openai/openai.h"
#include "server/openai/passes.h"
#include "server/openai/settings.h"

static bool begin_logprobs(const Span *span, JsonWriter *json) {
    return pass_begin_logprobs(span, "content", json);
}

/* Leaves the object open. */
static void begin_scored_token(const Span *span, TokenScore score, JsonWriter *json) {
    TokenName name;
    json_begin_object(json, NULL);
    json_put_text(json, "token", pass_token_name(span, score.token, &name));
    pass_put_logprob(json, "logprob", score.value);

    Text bytes = tokenizer_bytes(span->options->model->tokenizer, score.token);
    json_begin_array(json, "bytes");
    for (size_t i = 0; i < bytes.length; i++) json_put_int(json, NULL, (uint8_t)bytes.data[i]);
    json_end_array(json);
}

/* The token is one piece, and each alternative another. */
static bool write_logprobs(const Span *span, const OutputEvent *event, uint32_t piece,
                           JsonWriter *json) {
    Logprobs logprobs;
    CHECK(request_logprobs(span->request, event->position, &logprobs));

    if (piece == 0) {
        begin_scored_token(span, (TokenScore){event->token, logprobs.chosen}, json);
        json_begin_array(json, "top_logprobs");
    } else {
        begin_scored_token(span, logprobs.top[piece - 1], json);
        json_end_object(json);
    }
    if (piece < logprobs.top_count) return false;

    json_end_array(json);
    json_end_object(json);
    return true;
}

static const Pass logprobs_pass = {begin_logprobs, write_logprobs, .end = pass_end_logprobs};

static const AnswerFormat format = {
    .id_prefix = "chatcmpl",
    .has_messages = true,
    .object = "chat.completion",
    .chunk_object = "chat.completion.chunk",
    .document_passes = (const Pass *const[]){&prompt_ids_pass, NULL},
    .choice_passes = (const Pass *const[]){&logprobs_pass, &token_ids_pass, NULL},
};

static bool read_logprobs(const json_t *body, RequestSpec *spec, Error *err) {
    if (!json_read_bool(body, "logprobs", &spec->logprobs, err) ||
        !json_read_u32(body, "top_logprobs", 0, TOP_LOGPROBS_MAX, &spec->top_logprobs, err))
        return false;

    if (spec->top_logprobs > 0 && !spec->logprobs)
        return fail(err, "'top_logprobs' needs 'logprobs' to be true");
    return true;
}

static bool read_tool_choice(const json_t *choice, Chat *chat, Error *err) {
    const json_t *function = json_member(choice, "function");
    if (function) return chat_require_tool(chat, function, err);

    Text word = json_text(json_is_object(choice) ? json_member(choice, "type") : choice);
    return !choice || chat_choose_tools(chat, word, "required", err);
}

bool openai_translate(const Call *call, Chat *chat, Error *err) {
    const json_t *body = call->body;
    chat->messages = json_member(body, "messages");
    chat->tools = json_member(body, "tools");
    chat->allows_one_call = json_is_false(json_member(body, "parallel_tool_calls"));

    return read_tool_choice(json_member(body, "tool_choice"), chat, err) &&
           json_read_bool(body, "continue_final_message", &chat->continues_last, err) &&
           json_read_string(body, "reasoning_effort", &chat->effort, err) &&
           json_format_read(json_member(body, "response_format"), "response_format", &chat->json,
                            err);
}

static bool read_chat(const Call *call, Draft *draft, Refusal *refusal) {
    Error *err = &refusal->error;
    if (json_is_true(json_member(call->body, "echo")))
        return fail(err, "'echo' is not supported in chat; use /v1/completions");

    Generation generation = GENERATION_PLAIN;
    AnswerOptions options = {.format = &format};
    Turn turn;

    if (!read_logprobs(call->body, &generation.spec, err) ||
        !settings_read(call, &generation, &options, err) ||
        !turn_draft(call, openai_translate, &generation, &turn, draft, refusal))
        return false;

    options.transcript = turn.transcript;
    return call_keep_details(call, &options, sizeof options, draft, err);
}

const Api openai_chat_api = {
    .read = read_chat,
    .layout = answer_layout,
    .write = answer_write,
};
