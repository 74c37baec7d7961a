#include "explain/input/secrets.h"

#include <ctype.h>

#define NAME_BYTES_MAX 128
#define TOKEN_BYTES_MIN 20

bool secret_is_named(Text name) {
    static const char *const ANYWHERE[] = {"secret",     "passw",         "passphrase", "apikey",
                                           "credential", "authorization", "accesskey"};
    static const char *const AT_END[] = {"key", "keys", "token", "auth", "pass", "signature"};

    /* Letters only, so that API_KEY_2, apiKey and api-key are one name. */
    char storage[NAME_BYTES_MAX + 1];
    Buffer letters = buffer_over(storage, sizeof storage);
    for (size_t i = sub_sat(name.length, NAME_BYTES_MAX); i < name.length; i++)
        if (isalpha((unsigned char)name.data[i]))
            buffer_add_char(&letters, (char)tolower((unsigned char)name.data[i]));

    for (size_t i = 0; i < COUNT(ANYWHERE); i++)
        if (strstr(storage, ANYWHERE[i])) return true;
    for (size_t i = 0; i < COUNT(AT_END); i++)
        if (text_ends_with(buffer_text(&letters), text_of(AT_END[i]))) return true;
    return text_ends_with(name, text_of("_PAT")) || text_is(name, "sig");
}

static bool looks_like_token(Text name) {
    if (name.length < TOKEN_BYTES_MIN) return false;
    if (starts_as_listed(name, "sk- nvapi- github_pat_ glpat-")) return true;
    return starts_as_listed(name, "hf_ ghp_ gho_ AKIA eyJ") &&
           name_length(text_after(name, 4), "") >= TOKEN_BYTES_MIN - 4;
}

/* For what follows a secret's name: how much leads up to the value, and where the value ends.
 * A shell takes the quotes off a bare {"key":"value"}, so `is_member` needs none. */
static size_t lead_length(const char *after, bool is_member, const char **ends) {
    size_t quotes = strspn(after, "\\\"'");
    const char *sign = after + quotes;
    if (*sign != '=' && !(*sign == ':' && (is_member || quotes > 0 || sign[1] == ' '))) return 0;

    size_t lead = quotes + 1 + strspn(sign + 1, " ");
    if (quotes == 0) return lead;

    /* A member of an object ends, but NAME=value takes the rest of the word. */
    *ends = after[lead] == '[' ? "]" : after[lead] == '"' ? "\"" : after[lead] == '\'' ? "'" : ",}";
    return lead + (**ends != ',');
}

static size_t value_length(const char *value, const char *ends) {
    size_t length = 0;
    while (value[length] && !strchr(ends, value[length]))
        length += value[length] == '\\' && value[length + 1] ? 2 : 1;
    return length;
}

/* "user:password" in "://user:password@host". */
static size_t user_length(const char *authority) {
    size_t length = strcspn(authority, "/ ");
    while (length > 0 && authority[length] != '@') length--;
    return length;
}

/* Copies one name or other character, and hides the secret that it is or leads to. */
static const char *hide_next(Text rest, Buffer *out) {
    Text name = {rest.data, name_length(rest, "_-")};
    const char *after = rest.data + max_size(name.length, 1);
    size_t lead = 0;
    size_t hidden = 0;
    const char *ends = "";

    if (looks_like_token(name)) {
        buffer_add_string(out, LAUNCH_SECRET);
        return rest.data + name_length(rest, "_-.");
    }
    if (strncmp(after, "://", 3) == 0) {
        lead = 3;
        hidden = user_length(after + lead);
    } else if (text_is(name, "Bearer") && *after == ' ') {
        lead = 1;
        hidden = strcspn(after + lead, "\"' ");
    } else if (secret_is_named(name)) {
        bool is_member = out->length > 0 && strchr("{,", out->data[out->length - 1]);
        lead = name.data[0] == '-' && *after == ' ' ? 1 : lead_length(after, is_member, &ends);
        hidden = lead > 0 ? value_length(after + lead, ends) : 0;
    }

    buffer_add(out, (Text){rest.data, (size_t)(after - rest.data) + lead});
    if (hidden > 0) buffer_add_string(out, LAUNCH_SECRET);
    return after + lead + hidden;
}

const char *secrets_hide(Reader *reader, const char *word) {
    char storage[COMMAND_BYTES_MAX];
    Buffer out = buffer_over(storage, sizeof storage);
    const char *end = word + strlen(word);

    for (const char *at = word; at < end && !out.overflowed;)
        at = hide_next((Text){at, (size_t)(end - at)}, &out);

    if (out.overflowed) reader->overflowed = true;
    return strcmp(storage, word) == 0 ? word : reader_keep(reader, buffer_text(&out));
}

/* Python's argparse takes any unambiguous start of a flag. */
static bool is_secret_flag(const char *word) {
    static const char *const FLAGS[] = {"--api-key", "--api_key", "--hf-token", "--hf_token",
                                        "--admin-api-key"};
    Text flag = {word, strcspn(word, "=")};
    if (word[0] != '-' || name_length(flag, "_-.") != flag.length) return false;

    for (size_t i = 0; i < COUNT(FLAGS); i++)
        if (flag.length >= 4 && text_starts_with(text_of(FLAGS[i]), flag)) return true;
    return secret_is_named(flag);
}

/* A key may start with a dash. */
static bool is_flag_after_secret(const char *word) {
    return strncmp(word, "--", 2) == 0 || (word[0] == '-' && strcspn(word, "=") <= 4);
}

LaunchWords secrets_hide_all(Reader *reader, LaunchWords words) {
    LaunchWords hidden = {0};
    bool in_secret = false;

    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        const char *equals = strchr(word, '=');

        if (in_secret && !is_flag_after_secret(word)) {
            word = LAUNCH_SECRET;
        } else if (!is_secret_flag(word)) {
            in_secret = false;
            word = secrets_hide(reader, word);
        } else {
            in_secret = !equals || !equals[1];
            if (equals)
                word = reader_format(reader, "%.*s=" LAUNCH_SECRET, (int)(equals - word), word);
        }
        words_add(reader, &hidden, word);
    }
    return hidden;
}
