#include "text/tokenizer/regex_syntax.h"

#include <ctype.h>
#include <stdio.h>

#include "base/size.h"
#include "text/tokenizer/settings.h"

/* The functions that measure a construct give 0 for one that the libraries read differently. */

static bool starts_with(Text text, const char *prefix) {
    return text_starts_with(text, text_of(prefix));
}

static bool is_one_of(Text text, size_t at, const char *set) {
    return at < text.length && text.data[at] != '\0' && strchr(set, text.data[at]);
}

/* Through the first closing brace. */
static size_t braced_length(Text rest) {
    const char *brace = memchr(rest.data, '}', rest.length);
    return brace ? (size_t)(brace - rest.data) + 1 : 0;
}

/* \p{L} or \p{Lu}. Under a script's name, PCRE2 also takes characters that scripts share. */
static size_t category_length(Text rest) {
    size_t length = braced_length(rest);
    bool is_category = is_one_of(rest, 2, "{") && is_one_of(rest, 3, "LMNPSZC");
    return is_category && length <= strlen("\\p{Lu}") ? length : 0;
}

static size_t escape_length(Text rest) {
    if (is_one_of(rest, 1, "pP")) return category_length(rest);
    if (starts_with(rest, "\\x{")) return braced_length(rest);

    /* From \x80 on, Oniguruma reads a byte and PCRE2 a character. */
    if (starts_with(rest, "\\x")) return is_one_of(rest, 2, "01234567") ? 2 : 0;

    if (rest.length < 2) return 0;
    return is_one_of(rest, 1, "sSdDrntfAz") || !isalnum((uint8_t)rest.data[1]) ? 2 : 0;
}

static size_t group_opening_length(Text rest) {
    static const char *const openings[] = {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};

    for (size_t i = 0; i < COUNT(openings); i++) {
        if (starts_with(rest, openings[i])) return strlen(openings[i]);
    }
    return is_one_of(rest, 1, "?*") ? 0 : 1;
}

/* To Oniguruma, {,n} is {0,n}, and a + after braces or a ? after {n} is a second repeat. */
static size_t repeat_length(Text rest) {
    size_t end = 1;
    while (is_one_of(rest, end, "0123456789,")) end++;
    if (!is_one_of(rest, end, "}")) return 1;

    bool is_range = memchr(rest.data, ',', end) != NULL;
    bool differs = is_one_of(rest, 1, ",") || is_one_of(rest, end + 1, is_range ? "+" : "+?");
    return differs ? 0 : end + 1;
}

static size_t construct_length(Text rest, bool *in_class) {
    char first = rest.data[0];
    if (first == '\\') return escape_length(rest);

    if (*in_class) {
        *in_class = first != ']';
        return first == '[' || starts_with(rest, "&&") ? 0 : 1;
    }

    if (first == '[') {
        /* A bracket that comes first is a member. */
        size_t length = is_one_of(rest, 1, "^") ? 2 : 1;
        *in_class = true;
        return is_one_of(rest, length, "]") ? length + 1 : length;
    }

    if (first == '(') return group_opening_length(rest);
    return first == '{' ? repeat_length(rest) : 1;
}

bool regex_syntax_check(Text source, bool *uses_categories, Error *err) {
    bool in_class = false;
    *uses_categories = false;

    while (source.length > 0) {
        size_t length = construct_length(source, &in_class);

        if (length == 0) {
            char excerpt[16];
            snprintf(excerpt, sizeof excerpt, "%.*s", (int)source.length, source.data);
            return settings_refuse("the regular expression syntax at", excerpt, err);
        }

        if (source.data[0] == '\\' && is_one_of(source, 1, "pPdD")) *uses_categories = true;
        source = text_after(source, length);
    }
    return true;
}
