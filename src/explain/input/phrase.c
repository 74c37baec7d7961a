#include "explain/input/phrase.h"

#include <ctype.h>
#include <stdlib.h>

#define SKIPPED_MAX 160
#define BLANKS_MAX 256
#define AMOUNT_MAX 1e15

static const char *after_blanks(const char *at) {
    for (size_t i = 0; i < BLANKS_MAX && (*at == ' ' || *at == '\n' || *at == '\t'); i++) at++;
    return at;
}

/* Returns the end of the match, or NULL. */
static const char *match_literal(const char *literal, const char *at) {
    for (; *literal; literal++) {
        at = after_blanks(at);
        if (*at++ != *literal) return NULL;
    }
    return at;
}

/* Digits and dots, across a line break but not across a space. A full stop is left. */
static const char *read_digits(const char *at, Buffer *out) {
    for (;; at++) {
        const char *next = at + (*at == '\n');
        bool is_point = *next == '.' && isdigit((unsigned char)next[1 + (next[1] == '\n')]);
        if (out->overflowed || (!is_point && !isdigit((unsigned char)*next))) return at;

        buffer_add_char(out, *next);
        at = next;
    }
}

/* The engines divide by 1024 whatever they call the unit. */
static const char *read_unit(const char *at, Buffer *out, double *unit_bytes) {
    static const struct {
        const char *name;
        size_t bytes;
    } UNITS[] = {{"GiB", GIB}, {"GB", GIB}, {"MiB", MIB}, {"MB", MIB}, {"KiB", KIB}, {"bytes", 1}};

    for (size_t i = 0; i < COUNT(UNITS); i++) {
        const char *end = match_literal(UNITS[i].name, at);
        if (!end) continue;

        buffer_format(out, " %s", UNITS[i].name);
        *unit_bytes = (double)UNITS[i].bytes;
        return end;
    }
    *unit_bytes = (double)GIB;
    return at;
}

static const char *read_suffix(const char *at, Buffer *out) {
    static const char *const SUFFIXES[] = {"rc", ".post", ".dev"};

    for (size_t i = 0; i < COUNT(SUFFIXES); i++) {
        const char *end = match_literal(SUFFIXES[i], at);
        if (!end) continue;

        buffer_add_string(out, SUFFIXES[i]);
        at = read_digits(end, out);
    }
    return at;
}

static const char *read_value(char kind, const char *at, PhraseValue *value) {
    Buffer out = buffer_over(value->text, sizeof value->text);
    at = after_blanks(at);

    if (*at == '-' && kind != '@') buffer_add_char(&out, *at++);
    if (*at == 'v' && kind == '@') at = after_blanks(at + 1);
    if (!isdigit((unsigned char)*at)) return NULL;
    at = read_digits(at, &out);

    double unit_bytes = 1;
    if (kind == '$') at = read_unit(at, &out, &unit_bytes);
    if (kind == '@') at = read_suffix(at, &out);

    double amount = strtod(value->text, NULL) * unit_bytes;
    value->amount = amount > 0 && amount < AMOUNT_MAX ? (uint64_t)amount : 0;
    return out.overflowed ? NULL : at;
}

static bool match_from(const char *phrase, const char *at, size_t value, PhraseMatch *match) {
    for (; *phrase; phrase++) {
        if (*phrase == ' ') continue;

        if (*phrase == '*') {
            for (size_t i = 0; i < SKIPPED_MAX && at[i]; i++)
                if (at[i] == phrase[1 + (phrase[1] == ' ')] &&
                    match_from(phrase + 1, at + i, value, match))
                    return true;
            return false;
        }

        if (*phrase == '#' || *phrase == '$' || *phrase == '@') {
            CHECK(value < PHRASE_VALUES_MAX);
            at = read_value(*phrase, at, &match->values[value++]);
            if (!at) return false;
        } else {
            at = after_blanks(at);
            if (*at++ != *phrase) return false;
        }
    }
    match->end = at;
    return true;
}

bool phrase_match(const char *phrase, const char *at, PhraseMatch *match) {
    return match_from(phrase, at, 0, match);
}

void phrase_write(const char *phrase, const PhraseMatch *match, Buffer *out) {
    const PhraseValue *value = match->values;

    for (; *phrase; phrase++) {
        if (strchr("#$@", *phrase))
            buffer_add_string(out, value++->text);
        else if (*phrase != '*')
            buffer_add_char(out, *phrase);
    }
}
