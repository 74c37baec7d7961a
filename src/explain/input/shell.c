#include "explain/input/shell.h"

#include <ctype.h>

#include "explain/input/secrets.h"

#define NESTING_MAX 8

static void expand_all(Reader *reader, Text text, int depth, Buffer *out);

/* Up to and including the bracket that closes the one at text.data[1]; or all of it. */
static size_t bracketed_length(Text text, char open, char close) {
    size_t depth = 0;

    for (size_t at = 1; at < text.length; at++) {
        if (text.data[at] == open) depth++;
        if (text.data[at] == close && --depth == 0) return at + 1;
    }
    return text.length;
}

/* `text` starts with a dollar sign. Returns how much of it was used. */
static size_t expand_one(Reader *reader, Text text, int depth, Buffer *out) {
    bool braced = text_starts_with(text, text_of("${"));
    Text name = text_after(text, braced ? 2 : 1);
    name.length = name_length(name, "_");

    Text whole = {text.data, braced ? bracketed_length(text, '{', '}') : 1 + name.length};
    if (text_starts_with(text, text_of("$("))) whole.length = bracketed_length(text, '(', ')');

    Text form = {text.data, 0};
    if (braced && text_ends_with(whole, text_of("}")))
        form = (Text){name.data + name.length, whole.length - name.length - 3};
    bool empty_is_unset = text_starts_with(form, text_of(":"));
    form = text_after(form, empty_is_unset);

    const char *value = name.length > 0 ? words_lookup(reader->variables, name) : NULL;
    if (value && !value[0] && empty_is_unset) value = NULL;
    if (!value && text_is(name, "HOME")) value = "~";

    if (starts_as_listed(form, "+")) {
        if (value) expand_all(reader, text_after(form, 1), depth + 1, out);
    } else if (secret_is_named(name)) {
        buffer_add_string(out, LAUNCH_SECRET);
    } else if (value) {
        buffer_add_string(out, value);
    } else if (starts_as_listed(form, "- =")) {
        expand_all(reader, text_after(form, 1), depth + 1, out);
    } else if (starts_as_listed(form, "?")) {
        buffer_format(out, "${%.*s}", (int)name.length, name.data);
    } else {
        buffer_add(out, whole);
    }
    return whole.length;
}

static void expand_all(Reader *reader, Text text, int depth, Buffer *out) {
    if (depth > NESTING_MAX) out->overflowed = true;

    while (text.length > 0 && !out->overflowed) {
        size_t used = text_starts_with(text, text_of("$$")) ? 2 : 1;

        if (text.data[0] == '$' && used == 1)
            used = expand_one(reader, text, depth, out);
        else
            buffer_add_char(out, text.data[0]);
        text = text_after(text, used);
    }
}

static const char *keep_buffer(Reader *reader, const Buffer *buffer) {
    if (buffer->overflowed) reader->overflowed = true;
    return reader_keep(reader, buffer_text(buffer));
}

const char *shell_interpolate(Reader *reader, Text text) {
    char storage[COMMAND_BYTES_MAX];
    Buffer out = buffer_over(storage, sizeof storage);

    expand_all(reader, text, 0, &out);
    return keep_buffer(reader, &out);
}

/* A backslash before a letter stays, as it is far more often a Windows path than an escape. */
static bool is_escape(Text text, char quote) {
    if (text.length < 2 || text.data[0] != '\\' || quote == '\'') return false;
    return strchr(quote ? "\"\\$`\n" : "\"\\$`\n '&;|<>(){}#*!,", text.data[1]) != NULL;
}

/* Only these few, as a backquote more often quotes code in prose or continues a line. */
static size_t backquoted_length(Text text) {
    static const char *const COMMANDS[] = {"`pwd`", "`id -u`", "`id -g`"};

    for (size_t i = 0; i < COUNT(COMMANDS); i++)
        if (text_starts_with(text, text_of(COMMANDS[i]))) return strlen(COMMANDS[i]);
    return 0;
}

/* Returns whether any of the word was quoted. */
static bool take_word(Reader *reader, Text *rest, bool is_script, Buffer *word) {
    const char *ends = is_script ? " \t\n;&|<>" : " \t\n";
    bool quoted = false;
    char quote = 0;

    while (rest->length > 0 && (quote || !strchr(ends, rest->data[0]))) {
        char c = rest->data[0];
        size_t used = 1;

        if (is_escape(*rest, quote)) {
            if (rest->data[1] != '\n') buffer_add_char(word, rest->data[1]);
            used = 2;
        } else if (c == quote) {
            quote = 0;
        } else if (!quote && (c == '"' || c == '\'')) {
            quote = c;
            quoted = true;
        } else if (c == '$' && is_script && quote != '\'') {
            used = expand_one(reader, *rest, 0, word);
        } else if (c == '`' && is_script && quote != '\'' && backquoted_length(*rest) > 0) {
            used = backquoted_length(*rest);
            buffer_format(word, "$(%.*s)", (int)used - 2, rest->data + 1);
        } else {
            buffer_add_char(word, c);
        }
        *rest = text_after(*rest, used);
    }
    return quoted;
}

/* Blanks, and the backslashes that are left where continued lines were joined into one. */
static void skip_gap(Text *rest, bool is_script) {
    while (rest->length > 0) {
        char c = rest->data[0];
        bool stray = c == '\\' && (rest->length == 1 || strchr(" \t\n-", rest->data[1]));

        if (!stray && c != ' ' && c != '\t' && (c != '\n' || is_script)) return;
        *rest = text_after(*rest, text_starts_with(*rest, text_of("\\\n")) ? 2 : 1);
    }
}

/* "<your-token>", as manuals write it. */
static size_t placeholder_length(Text text) {
    if (!text_starts_with(text, text_of("<"))) return 0;

    size_t length = 1 + name_length(text_after(text, 1), "_-/.");
    return length > 1 && length < text.length && text.data[length] == '>' ? length + 1 : 0;
}

static size_t redirection_length(Text text) {
    size_t at = text.length > 1 && strchr("12&", text.data[0]);
    if (at == text.length || !strchr("<>", text.data[at]) || placeholder_length(text) > 0) return 0;

    while (at < text.length && strchr("<>&", text.data[at])) at++;
    return at;
}

/* An unquoted variable may stand for several words, or none. */
static void add_fields(Reader *reader, LaunchWords *words, const char *expanded) {
    while (*(expanded += strspn(expanded, " \t\n"))) {
        Text field = {expanded, strcspn(expanded, " \t\n")};
        words_add(reader, words, reader_keep(reader, field));
        expanded += field.length;
    }
}

static LaunchWords take_words(Reader *reader, Text *rest, bool is_script) {
    LaunchWords words = {0};
    char storage[COMMAND_BYTES_MAX];

    for (skip_gap(rest, is_script); rest->length > 0; skip_gap(rest, is_script)) {
        size_t redirection = is_script ? redirection_length(*rest) : 0;
        char first = rest->data[0];

        if (is_script && first == '#') {
            take_line(rest);
            break;
        }
        if (is_script && redirection == 0 && strchr("\n;&|", first)) {
            *rest = text_after(*rest, 1);
            break;
        }
        *rest = text_after(*rest, redirection);
        skip_gap(rest, is_script);

        Buffer word = buffer_over(storage, sizeof storage);
        bool quoted = false;
        for (size_t length = 1; length > 0;) {
            quoted |= take_word(reader, rest, is_script, &word);
            length = placeholder_length(*rest);
            buffer_add(&word, (Text){rest->data, length});
            *rest = text_after(*rest, length);
        }

        if (redirection > 0) continue;
        const char *kept = keep_buffer(reader, &word);
        if (is_script && first == '$' && !quoted && kept[0] != '$')
            add_fields(reader, &words, kept);
        else
            words_add(reader, &words, kept);
    }
    return words;
}

LaunchWords shell_take_statement(Reader *reader, Text *rest) {
    return take_words(reader, rest, true);
}

LaunchWords shell_split(Reader *reader, Text text) {
    return take_words(reader, &text, false);
}

bool shell_is_assignment(const char *word) {
    size_t length = name_length(text_of(word), "_");
    return length > 0 && word[length] == '=' && !isdigit((unsigned char)word[0]);
}

Text shell_unset_variable(const char *word) {
    const char *dollar = strchr(word, '$');
    if (!dollar) return text_of("");

    Text name = text_of(dollar + (dollar[1] == '{' ? 2 : 1));
    name.length = name_length(name, "_");
    return text_is(name, "PWD") ? text_of("") : name;
}
