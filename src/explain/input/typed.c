#include "explain/input/typed.h"

#include <ctype.h>

#include "base/scan.h"
#include "base/utf8.h"

#define LINES_MAX 256
#define WRAP_COLUMNS_MIN 40

static const char *const CONTAINERS[] = {"docker run",  "podman run",       "docker.exe run",
                                         "nerdctl run", "docker container", "podman container"};
static const char *const PROGRAMS[] = {
    "vllm serve",   "vllm.exe ",   "vllm \\",    "sglang serve",      "parallax join",
    "parallax run", "python ",     "python3 ",   "python.exe",        "torchrun ",
    " -m vllm.",    " -m sglang.", "launch.py ", "llm_moe_tutel.py ", "Running command:",
};

/* The earliest of several, or NULL. */
static const char *find_first(Text line, const char *const *wanted, size_t count) {
    const char *first = NULL;

    for (size_t i = 0; i < count; i++) {
        const char *found = find_text(line, wanted[i]);
        if (found && (!first || found < first)) first = found;
    }
    return first;
}

static const char *find_container(Text line) {
    return find_first(line, CONTAINERS, COUNT(CONTAINERS));
}

static const char *find_program(Text line) {
    const char *container = find_container(line);
    const char *program = container ? container : find_first(line, PROGRAMS, COUNT(PROGRAMS));

    if (program && *program == 'R') program += strlen("Running command:");
    return program;
}

static bool ends_with_prompt(Text text) {
    static const char *const ENDS[] = {"$ ", "# ", "> ", "% ", "] ", ": ", "❯ ", "➜ ", "✗ ", "`"};

    for (size_t i = 0; i < COUNT(ENDS); i++)
        if (text_ends_with(text, text_of(ENDS[i]))) return true;
    return false;
}

/* What follows the last prompt, label or log prefix before `program`. */
static Text after_prompt(Text line, const char *program) {
    Text before = {line.data, (size_t)(program - line.data)};
    bool touches = before.length > 0 && strchr(":>", program[-1]);

    while (!touches && before.length > 0 && !ends_with_prompt(before)) before.length--;
    return text_after(line, before.length);
}

static bool is_assignment(Text line) {
    if (starts_as_listed(line, "$env:") || text_starts_with(line, text_of("export "))) return true;
    if (text_starts_with(line, text_of("set "))) line = text_after(line, strlen("set "));

    size_t length = name_length(line, "_");
    return length > 0 && length < line.length && line.data[length] == '=';
}

/* The part of a first line that was typed; empty if it is no command. */
static Text typed_part(Text line) {
    line = text_trim_blanks(line);
    if (starts_as_listed(line, "ExecStart=")) return text_after(line, strlen("ExecStart="));
    if (is_assignment(line)) return line;

    const char *start = find_program(line);
    if (!start) start = find_text(line, " export ");
    if (!start) return text_of("");

    Text typed = after_prompt(line, start + (start < line.data + line.length && *start == ' '));
    if (typed.data > line.data && typed.data[-1] == '`') {
        const char *end = find_text(typed, "`");
        if (end) typed.length = (size_t)(end - typed.data);
    }
    return typed;
}

bool typed_is_commented(Text line) {
    return text_starts_with(text_trim_blanks(line), text_of("#"));
}

/* A shell's backslash, PowerShell's backquote, or cmd's caret. */
static bool is_continued(Text line) {
    line = text_trim_blanks(line);
    return text_ends_with(line, text_of("\\")) || text_ends_with(line, text_of(" `")) ||
           text_ends_with(line, text_of(" ^"));
}

static Text after_second_prompt(Text line) {
    static const char *const PROMPTS[] = {"> ", ">> ", "More? "};
    line = text_trim_blanks(line);

    for (size_t i = 0; i < COUNT(PROMPTS); i++)
        if (text_starts_with(line, text_of(PROMPTS[i])))
            return text_trim_blanks(text_after(line, strlen(PROMPTS[i])));
    return line;
}

/* The quote that is still open at the end of `line`, given the one that was at its start. */
static char open_quote(Text line, char quote) {
    for (size_t i = 0; i < line.length; i++) {
        char c = line.data[i];

        if (c == '\\' && quote != '\'')
            i++;
        else if (c == '#' && !quote && i > 0 && line.data[i - 1] == ' ')
            break;
        else if (c == quote)
            quote = 0;
        else if (!quote && (c == '"' || c == '\''))
            quote = c;
    }
    return quote;
}

static bool starts_with_flag(Text line) {
    size_t dashes = text_starts_with(line, text_of("--")) ? 2 : 1;
    return line.length > dashes && line.data[0] == '-' && isalpha((unsigned char)line.data[dashes]);
}

static bool looks_like_output(Text line) {
    return starts_as_listed(line, "[ ( ` # $ INFO WARNING ERROR DEBUG Traceback File Loading") ||
           find_text(line, ": ") || text_ends_with(line, text_of(":"));
}

static Text last_word(Text line) {
    size_t start = line.length;
    while (start > 0 && line.data[start - 1] != ' ') start--;
    return text_after(line, start);
}

static bool awaits_value(Text word) {
    size_t start = word.length;
    while (start > 0 && !strchr("-_", word.data[start - 1])) start--;

    return text_is(word, "serve") ||
           (starts_with_flag(word) &&
            text_is_listed(
                text_after(word, start),
                "m model path name size len length dtype utilization static seqs tokens "
                "requests parser key token host port quantization template backend format "
                "config tp pp dp"));
}

/* Whether `next` is the rest of a command that a terminal or a mail program wrapped. */
static bool is_wrapped(Text first, Text previous, Text next) {
    if (starts_with_flag(next)) return true;
    if (next.length == 0 || looks_like_output(next) || find_container(next)) return false;
    if (is_assignment(first) && !find_program(first)) return false;

    Text last = last_word(text_trim_blanks(previous));
    if (text_is_listed(last, "& ;") || text_ends_with(last, text_of(";"))) return false;
    if (find_program(next)) return find_container(first) || text_is(last, "command:");
    if (find_text(next, " -")) return true;

    if (text_ends_with(last, text_of("-"))) return true;

    /* A last word or two, unless they read as a remark or as the next statement. */
    size_t words = 1;
    for (size_t i = 0; i < next.length; i++) words += next.data[i] == ' ';
    if (words > 2 || find_text(next, "==") || starts_as_listed(next, "wait done sleep echo"))
        return false;

    bool is_remark = isupper((unsigned char)next.data[0]) && !find_text(next, "/");
    return (words == 1 && awaits_value(last)) ||
           (previous.length >= WRAP_COLUMNS_MIN / 2 && !is_remark);
}

/* With one break only, the words on both sides of it must tell. */
static bool splits_a_word(Text line, Text next) {
    Text last = last_word(line);
    bool is_short_flag = starts_with_flag(next) && name_length(next, "-") <= strlen("-tp");
    if (find_container(line) || awaits_value(last) || is_short_flag) return false;
    return !starts_with_flag(last) || (next.length > 0 && !isdigit((unsigned char)next.data[0]));
}

/* A terminal breaks every line at one column, even inside a word. */
static bool is_cut_at_column(const Text *lines, size_t count) {
    size_t columns = utf8_count(lines[0]);
    if (count < 2 || columns < WRAP_COLUMNS_MIN || utf8_count(lines[count - 1]) > columns)
        return false;

    for (size_t i = 1; i + 1 < count; i++)
        if (utf8_count(lines[i]) != columns) return false;
    return count > 2 || splits_a_word(lines[0], lines[1]);
}

static bool breaks_in_word(Text line, Text next, bool is_cut) {
    if (is_continued(line) || text_ends_with(line, text_of(" ")) || starts_as_listed(next, "--") ||
        text_starts_with(next, text_of(" ")))
        return false;
    return is_cut || text_ends_with(line, text_of("-"));
}

/* As much as fits, so that a launch which is too long is still seen to be one. */
static void add_part(Buffer *out, Text part) {
    size_t room = out->capacity - out->length - 1;
    buffer_add(out, (Text){part.data, min_size(part.length, room)});
    if (part.length > room) out->overflowed = true;
}

static void join(const Text *lines, size_t count, Text typed, Buffer *out) {
    bool is_cut = is_cut_at_column(lines, count);
    char quote = 0;

    for (size_t i = 0; i < count; i++) {
        Text part = i == 0 ? typed : after_second_prompt(lines[i]);
        bool continued = is_continued(part);
        part.length -= continued;
        add_part(out, part);

        quote = open_quote(part, quote);
        if (i + 1 < count && !breaks_in_word(lines[i], lines[i + 1], is_cut))
            buffer_add_char(out, quote && !continued && !is_cut ? '\n' : ' ');
    }
}

size_t typed_gather(Text text, Buffer *out) {
    Text rest = text;
    Text lines[LINES_MAX];
    lines[0] = take_line(&rest);
    size_t count = 1;

    Text typed = typed_part(lines[0]);
    if (typed.length == 0 && !find_text(lines[0], "Running command:")) return 0;
    char quote = open_quote(typed, 0);

    for (Text ahead = rest; ahead.length > 0 && count < LINES_MAX;) {
        Text line = take_line(&ahead);
        Text next = after_second_prompt(line);
        bool continued = is_continued(lines[count - 1]);

        if (continued && (next.length == 0 || typed_is_commented(next))) {
            rest = ahead;
            continue;
        }
        if (continued && starts_as_listed(next, "[ ( INFO")) break;
        if (!continued && !(quote && !starts_as_listed(next, "[ ( INFO $")) &&
            !is_wrapped(lines[0], lines[count - 1], next))
            break;

        lines[count++] = line;
        quote = open_quote(next, quote);
        rest = ahead;
    }

    join(lines, count, typed, out);
    return text.length - rest.length;
}
