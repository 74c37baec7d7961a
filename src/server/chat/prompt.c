#include "server/chat/prompt.h"

#include "base/log.h"
#include "server/chat/messages.h"
#include "server/chat/quirks.h"

/* Ends a message that is to be continued. The prompt is cut where it shows. */
#define CUT_MARK "@snug-continues-here@"

typedef struct Rendering {
    const Call *call;
    ChatTranslator translate;
    ChatPrompt *prompt;
    Text text;
} Rendering;

/* Harmony knows three efforts, and clients send seven. */
static const char *effort_for(ReplyFormat format, const char *effort) {
    if (format.reasoning != REASONING_HARMONY) return effort;

    if (strcmp(effort, "none") == 0 || strcmp(effort, "minimal") == 0) return "low";
    if (strcmp(effort, "xhigh") == 0 || strcmp(effort, "max") == 0) return "high";
    return effort;
}

/* Templates have two names for the switch. What the request gives by name wins. */
static bool read_variables(const json_t *body, const ChatPrompt *prompt, Conversation *conversation,
                           Error *err) {
    const Chat *chat = &prompt->chat;
    json_t *variables = json_object();
    Thinking thinking = chat->thinking;

    if (chat->effort) {
        json_object_set_new(variables, "reasoning_effort",
                            json_string(effort_for(prompt->format, chat->effort)));
        if (thinking == THINKING_AS_TEMPLATE)
            thinking = strcmp(chat->effort, "none") == 0 ? THINKING_OFF : THINKING_ON;
    }

    if (thinking != THINKING_AS_TEMPLATE) {
        json_object_set_new(variables, "enable_thinking", json_boolean(thinking == THINKING_ON));
        json_object_set_new(variables, "thinking", json_boolean(thinking == THINKING_ON));
    }

    json_t *given;
    if (!chat_read_object(body, "chat_template_kwargs", &given, err)) return false;
    if (given) json_object_update(variables, given);

    conversation->variables = variables;
    return true;
}

static bool settle_tools(Chat *chat, Error *err) {
    if (chat->tool_choice == TOOLS_NONE || json_array_size(chat->tools) == 0) chat->tools = NULL;

    if (chat->tool_choice == TOOLS_REQUIRED && !chat->tools)
        return fail(err, "'tool_choice' requires a call, and 'tools' has no function to call");
    return true;
}

static void mark_last_message(const Chat *chat) {
    json_t *last = json_array_get(chat->messages, json_array_size(chat->messages) - 1);
    Text content = json_member_text(last, "content");
    json_object_set_new(last, "content", chat_joined(content, "", text_of(CUT_MARK)));
}

static bool cut_at_mark(Text *text, Error *err) {
    Text mark = text_of(CUT_MARK);
    while (text->length > 0 && !text_ends_with(*text, mark)) text->length--;

    if (text->length == 0)
        return fail(err, "the chat template leaves out the last message, so it cannot be "
                         "continued; end with a user's message");
    text->length -= mark.length;
    return true;
}

static bool run_template(const Call *call, const Conversation *conversation, json_t *messages,
                         Text *text, Error *err) {
    const ChatTemplate *template = call->model->chat_template;

    Conversation decoded = *conversation;
    decoded.messages = messages_decode_arguments(call, messages, err);
    if (!decoded.messages) return false;

    if (chat_template_render(template, &decoded, call->workspace, text, err)) return true;
    if (err->kind == ERROR_NO_ROOM || !messages_encode_arguments(messages)) return false;

    /* A few templates want the arguments as a string, and fail on an object. */
    Error ignored;
    return chat_template_render(template, conversation, call->workspace, text, &ignored);
}

static bool render(void *context, Error *err) {
    Rendering *rendering = context;
    const Call *call = rendering->call;
    Chat *chat = &rendering->prompt->chat;

    *chat = (Chat){.messages = json_array()};
    Conversation conversation = {.add_generation_prompt = true};

    if (!rendering->translate(call, chat, err) || !messages_prepare(call, chat, err) ||
        !settle_tools(chat, err) ||
        !read_variables(call->body, rendering->prompt, &conversation, err) ||
        !json_read_bool(call->body, "add_generation_prompt", &conversation.add_generation_prompt,
                        err))
        return false;

    quirks_mend(call, chat);
    if (chat->continues_last) mark_last_message(chat);

    conversation.messages = chat->messages;
    conversation.tools = chat->tools;
    conversation.add_generation_prompt &= !chat->continues_last;

    return run_template(call, &conversation, chat->messages, &rendering->text, err) &&
           (!chat->continues_last || cut_at_mark(&rendering->text, err));
}

/* The answer is sound all the same, and gives no hint of why it calls nothing. */
static void warn_if_tools_are_lost(const Call *call, const Chat *chat, Text prompt) {
    Text name = json_member_text(json_member(json_array_get(chat->tools, 0), "function"), "name");

    if (chat->tools && !memmem(prompt.data, prompt.length, name.data, name.length))
        log_warning("the chat template of %s leaves out the request's tools, so the model does not "
                    "see them; serve it with a --chat-template that has tools",
                    call->model->name);
}

bool chat_prompt_read(const Call *call, ChatTranslator translate, ChatPrompt *prompt, Error *err) {
    const Tokenizer *tokenizer = call_tokenizer(call, "a conversation", err);
    if (!tokenizer) return false;
    if (!call->model->chat_template)
        return fail(err, "this model has no chat template; serve it with --chat-template FILE, "
                         "or send a 'prompt' to /v1/completions");

    /* A template writes its own BOS. */
    bool adds_special = false;
    Rendering rendering = {.call = call, .translate = translate, .prompt = prompt};
    prompt->format = chat_template_reply_format(call->model->chat_template);

    if (!json_read_bool(call->body, "add_special_tokens", &adds_special, err) ||
        !json_with_arena(call->workspace, render, &rendering, err))
        return false;

    warn_if_tools_are_lost(call, &prompt->chat, rendering.text);

    prompt->start = reply_start_after(prompt->format, rendering.text);
    if (prompt->chat.continues_last && prompt->start == REPLY_MAY_REASON)
        prompt->start = REPLY_IN_TEXT;

    return tokenizer_encode(tokenizer, rendering.text, adds_special, call->workspace,
                            &prompt->tokens, err);
}
