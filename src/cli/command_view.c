#include "cli/command_view.h"

#include <ctype.h>

#include "cli/terminal.h"
#include "explain/launch.h"

#define VALUE_COLUMNS 12

/* Mounts and users are written with these, and they run nothing that the input chose. */
static size_t expansion_length(const char *at) {
    static const char *const expansions[] = {"${PWD}", "$PWD", "$(pwd)", "$(id -u)", "$(id -g)"};

    for (size_t i = 0; i < COUNT(expansions); i++) {
        size_t length = strlen(expansions[i]);
        if (strncmp(at, expansions[i], length) != 0) continue;

        bool name_goes_on = isalnum((unsigned char)at[length]) || at[length] == '_';
        return isalpha((unsigned char)at[length - 1]) && name_goes_on ? 0 : length;
    }
    return 0;
}

/* The reader writes $HOME as "~", which shells expand only at the start of a word. */
static bool is_home(const char *word, const char *at) {
    if (*at != '~' || (at[1] != '/' && at[1] != ':')) return false;
    return at == word || at[-1] == '=';
}

static void print_literal(FILE *out, const char *start, const char *end) {
    if (end > start) print_quoted_text(out, (Text){start, (size_t)(end - start)});
}

/* Leaves bare what is harmless and what the user meant: the "=" of a flag, and a leading "~/". */
static size_t bare_length(const char *word) {
    size_t name = strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    if (name > 0 && word[name] == '=') return name + 1;
    return strncmp(word, "~/", 2) == 0 ? 2 : 0;
}

static void print_shell_word(FILE *out, const char *word) {
    const char *literal = word + bare_length(word);
    const char *at = literal;

    fwrite(word, 1, (size_t)(literal - word), out);
    if (!*word) print_quoted(out, word);

    while (*at) {
        size_t length = is_home(word, at) ? 1 : expansion_length(at);
        if (length == 0) {
            at++;
            continue;
        }

        print_literal(out, literal, at);
        if (*at == '~')
            fputs("\"$HOME\"", out);
        else
            fprintf(out, "\"%.*s\"", (int)length, at);

        at += length;
        literal = at;
    }
    print_literal(out, literal, at);
}

/* A long command breaks before a flag or an operand, and never between a flag and its value. */
static void print_word(void *context, const char *word) {
    CommandView *view = context;
    bool is_flag = word[0] == '-';
    size_t end = view->column + strlen(word) + (is_flag ? VALUE_COLUMNS : 0);
    bool may_break = is_flag ? strcmp(word, "-m") != 0 : !view->is_after_flag;
    bool breaks = may_break && end > view->columns - 3;

    fputs(view->column == 0 ? "    " : breaks ? " \\\n      " : " ", view->out);
    print_shell_word(view->out, word);

    view->column = (view->column == 0 || breaks ? 6 : view->column + 1) + strlen(word);
    view->is_after_flag = is_flag;
    view->has_secret |= strstr(word, LAUNCH_SECRET) != NULL;
}

WordSink command_view_sink(CommandView *view) {
    return (WordSink){print_word, view};
}
