#include "server/chat/quirks.h"

#include "base/hash.h"

static bool has_role(const json_t *message, const char *role) {
    return text_is(json_member_text(message, "role"), role);
}

static bool has_late_system(const json_t *messages) {
    for (size_t i = 1; i < json_array_size(messages); i++)
        if (has_role(json_array_get(messages, i), "system")) return true;
    return false;
}

/* Some templates refuse one, some drop it, and some move it to the front. */
static bool keeps_late_system(const Call *call) {
    Conversation probe = {
        .messages = json_pack("[{s:s,s:s}, {s:s,s:s}, {s:s,s:s}, {s:s,s:s}]", "role", "user",
                              "content", "a", "role", "assistant", "content", "@earlier@", "role",
                              "system", "content", "@later@", "role", "user", "content", "b"),
        .add_generation_prompt = true,
    };
    Text text;
    Error ignored;
    if (!chat_template_render(call->model->chat_template, &probe, call->workspace, &text, &ignored))
        return false;

    const char *earlier = memmem(text.data, text.length, "@earlier@", strlen("@earlier@"));
    const char *later = memmem(text.data, text.length, "@later@", strlen("@later@"));
    return earlier && later && earlier < later;
}

/* Until all are known, a message's content is the list of those that it joins. */
static void join_contents(const json_t *messages) {
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        json_object_set_new(message, "content",
                            chat_joined_all(json_member(message, "content"), "\n\n"));
    }
}

/* It joins the message before it, or after an answer it begins the user's next. */
static json_t *fold_late_system(const json_t *messages) {
    json_t *folded = json_array();
    json_t *last = NULL;
    bool last_was_system = false;

    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        bool is_late = last && has_role(message, "system");
        json_t *content = json_member(message, "content");

        if (is_late ? !has_role(last, "assistant") : last_was_system && has_role(message, "user")) {
            json_array_append(json_member(last, "content"), content);
            continue;
        }

        if (is_late) json_object_set_new(message, "role", json_string("user"));
        json_object_set_new(message, "content", json_pack("[O]", content));
        json_array_append(folded, message);
        last = message;
        last_was_system = is_late;
    }

    join_contents(folded);
    return folded;
}

/* The results among those that follow an assistant's message, or 0 if one call lacks its own. */
static size_t results_in_order(const json_t *messages, size_t at) {
    const json_t *calls = json_member(json_array_get(messages, at), "tool_calls");

    for (size_t i = 0; i < json_array_size(calls); i++)
        if (!has_role(json_array_get(messages, at + 1 + i), "tool")) return 0;
    return json_array_size(calls);
}

static json_t *calls_by_id(const json_t *calls) {
    json_t *by_id = json_object();

    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *call = json_array_get(calls, i);
        Text id = json_member_text(call, "id");
        json_object_setn_nocheck(by_id, id.data, id.length, call);
    }
    return by_id;
}

/* Ids may be missing or all alike, so the call in the result's own place comes first. */
static json_t *call_answered_by(const json_t *result, json_t *in_place, const json_t *by_id) {
    Text id = json_member_text(result, "tool_call_id");
    if (text_equals(json_member_text(in_place, "id"), id)) return in_place;

    json_t *named = json_object_getn(by_id, id.data, id.length);
    return named ? named : in_place;
}

/* For a template that takes one call a turn: each is followed by its result. */
static json_t *separate_calls(const json_t *messages) {
    json_t *separated = json_array();

    for (size_t at = 0; at < json_array_size(messages); at++) {
        json_t *message = json_array_get(messages, at);
        json_t *calls = json_incref(json_member(message, "tool_calls"));
        size_t count = results_in_order(messages, at);
        if (count == 0) json_array_append(separated, message);
        const json_t *by_id = count > 1 ? calls_by_id(calls) : NULL;

        for (size_t i = 0; i < count; i++) {
            json_t *result = json_array_get(messages, ++at);
            if (i > 0) message = json_pack("{s:s, s:s}", "role", "assistant", "content", "");

            json_t *call = call_answered_by(result, json_array_get(calls, i), by_id);
            json_object_set_new(message, "tool_calls", json_pack("[O]", call));
            json_array_append(separated, message);
            json_array_append(separated, result);
        }
    }
    return separated;
}

/* Mistral's templates take nine letters and digits, and nothing else. */
static void shorten_id(json_t *object, const char *key) {
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    char shortened[10] = {0};
    Text id = json_member_text(object, key);
    if (id.length == strlen("123456789") && strspn(id.data, alphabet) == id.length) return;

    uint64_t hash = hash_bytes(0, id.data, id.length);
    for (size_t i = 0; i + 1 < sizeof shortened; i++, hash /= strlen(alphabet))
        shortened[i] = alphabet[hash % strlen(alphabet)];
    json_object_set_new(object, key, json_string(shortened));
}

static void mend_for_mistral(const Chat *chat) {
    for (size_t i = 0; i < json_array_size(chat->messages); i++) {
        json_t *message = json_array_get(chat->messages, i);
        if (has_role(message, "tool")) shorten_id(message, "tool_call_id");

        const json_t *calls = json_member(message, "tool_calls");
        for (size_t j = 0; j < json_array_size(calls); j++)
            shorten_id(json_array_get(calls, j), "id");
    }
}

/* Its template has one place for what comes before a call, and needs every description. */
static void mend_for_harmony(const Chat *chat) {
    for (size_t i = 0; i < json_array_size(chat->messages); i++) {
        json_t *message = json_array_get(chat->messages, i);
        if (!json_member(message, "tool_calls")) continue;

        json_t *both = chat_joined(json_member_text(message, "thinking"), "\n\n",
                                   json_member_text(message, "content"));
        json_object_set_new(message, "thinking", both);
        json_object_set_new(message, "content", json_string(""));
    }

    for (size_t i = 0; i < json_array_size(chat->tools); i++) {
        json_t *function = json_member(json_array_get(chat->tools, i), "function");
        if (!json_member(function, "description"))
            json_object_set_new(function, "description", json_string(""));
    }
}

void quirks_mend(const Call *call, Chat *chat) {
    ReplyFormat format = chat_template_reply_format(call->model->chat_template);

    if (has_late_system(chat->messages) && !keeps_late_system(call))
        chat->messages = fold_late_system(chat->messages);
    if (!reply_syntax(format).has_parallel_calls) chat->messages = separate_calls(chat->messages);

    if (format.calls == CALLS_MISTRAL || format.calls == CALLS_MISTRAL_LIST) mend_for_mistral(chat);
    if (format.calls == CALLS_HARMONY) mend_for_harmony(chat);
}
