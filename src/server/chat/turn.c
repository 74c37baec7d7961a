#include "server/chat/turn.h"

#include "text/grammar/grammar.h"

static bool list_callable(const Call *call, const Chat *chat, GrammarSpec *grammar, Error *err) {
    GrammarTool *tools = call_take(call, json_array_size(chat->tools), sizeof *tools, err);
    if (!tools) return false;
    grammar->tools = tools;

    for (size_t i = 0; i < json_array_size(chat->tools); i++) {
        const json_t *function = json_member(json_array_get(chat->tools, i), "function");
        Text name = json_member_text(function, "name");
        if (chat->tool_name && !text_is(name, chat->tool_name)) continue;

        tools[grammar->tool_count++] = (GrammarTool){
            .name = name,
            .parameters = json_member(function, "parameters"),
            .strict = json_is_true(json_member(function, "strict")),
        };
    }

    if (chat->tool_name && grammar->tool_count == 0)
        return fail(err, "'tool_choice' names '%.100s', which is not in 'tools'", chat->tool_name);
    return true;
}

static bool compile(const Call *call, const GrammarSpec *grammar, RequestSpec *spec, Error *err) {
    spec->grammar = grammar_compile(grammar, call->workspace, err);
    return spec->grammar != NULL;
}

bool turn_constrain_bare(const Call *call, JsonFormat json, RequestSpec *spec, Error *err) {
    if (!json.is_wanted) return true;

    GrammarSpec grammar = {.answers = true, .schema = json.schema, .start = REPLY_PAST_REASONING};
    return call_tokenizer(call, "'response_format'", err) && compile(call, &grammar, spec, err);
}

static bool has_strict_tool(const Chat *chat) {
    for (size_t i = 0; i < json_array_size(chat->tools); i++) {
        const json_t *function = json_member(json_array_get(chat->tools, i), "function");
        if (json_is_true(json_member(function, "strict"))) return true;
    }
    return false;
}

static bool constrain(const Call *call, const ChatPrompt *prompt, RequestSpec *spec, Error *err) {
    const Chat *chat = &prompt->chat;
    bool must_call = chat->tool_choice == TOOLS_REQUIRED;
    bool is_free = !must_call && !chat->json.is_wanted;
    if (is_free && !has_strict_tool(chat)) return true;

    if (chat->continues_last && !is_free)
        return fail(err, "an assistant's message cannot be continued under a JSON format or a "
                         "forced 'tool_choice'; end with a user's message");

    GrammarSpec grammar = {
        .answers = !must_call && !is_free,
        .is_free_until_call = is_free,
        .schema = must_call ? NULL : chat->json.schema,
        .parallel_calls = !chat->allows_one_call && !chat->tool_name,
        .syntax = reply_syntax(prompt->format),
        .start = prompt->start,
    };
    return list_callable(call, chat, &grammar, err) && compile(call, &grammar, spec, err);
}

/* Early gpt-oss checkpoints do not list it as an EOS, and would go on to invent the result. */
static bool stop_after_harmony_call(const Call *call, RequestSpec *spec, Error *err) {
    uint32_t token;
    if (spec->ignore_eos ||
        !tokenizer_find_added(call->model->tokenizer, text_of("<|call|>"), &token))
        return true;

    Tokens given = spec->stop_tokens;
    uint32_t *ids = call_take(call, given.count + 1, sizeof *ids, err);
    if (!ids) return false;

    for (uint32_t i = 0; i < given.count; i++) ids[i] = given.ids[i];
    ids[given.count] = token;
    spec->stop_tokens = (Tokens){ids, given.count + 1};
    return true;
}

bool turn_draft(const Call *call, ChatTranslator translate, Generation *generation, Turn *turn,
                Draft *draft, Refusal *refusal) {
    Error *err = &refusal->error;
    RequestSpec *spec = &generation->spec;
    ChatPrompt prompt;

    if (!chat_prompt_read(call, translate, &prompt, err) || !constrain(call, &prompt, spec, err))
        return false;
    if (prompt.format.calls == CALLS_HARMONY && !stop_after_harmony_call(call, spec, err))
        return false;

    turn->model = call->model;
    turn->transcript = (TranscriptSpec){
        .reply = {.format = prompt.format, .start = prompt.start, .tools = prompt.chat.tools},
        .tokenizer = call->model->tokenizer,
        .shows_special_tokens = spec->keep_special_tokens,
        .allows_one_call = prompt.chat.allows_one_call,
    };

    /* The markers that the parser looks for may be special tokens. */
    spec->keep_special_tokens |= prompt.chat.tools || prompt.format.reasoning != REASONING_NONE;
    spec->starts_text = !prompt.chat.continues_last;
    if (!generation_draft(call, generation, &prompt.tokens, 1, draft, refusal)) return false;

    turn->transcript.reply.max_tokens = draft->specs[0].max_tokens;
    turn->fills_context = draft->specs[0].max_tokens < spec->max_tokens;
    return true;
}
