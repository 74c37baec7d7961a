/* pattern.h: a string or a regular expression, and a walk over its matches in a text. */
#ifndef SNUG_TEXT_TOKENIZER_PATTERN_H
#define SNUG_TEXT_TOKENIZER_PATTERN_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "text/tokenizer/room.h"

/* For PCRE2's contexts and, where it has no JIT, its backtracking frames. */
#define MATCHER_BYTES (64 * KIB)

typedef struct Pattern {
    pcre2_code *regex; /* On the heap. NULL for a string. */
    bool uses_categories;
    Text string;
} Pattern;

bool pattern_compile(Pattern *pattern, Text source, Error *err);
void pattern_close(Pattern *pattern);

/* What matching writes to. It must stay where it is. */
typedef struct Matcher {
    Arena memory;
    pcre2_match_context *context;
    pcre2_match_data *match;
} Matcher;

/* `memory` has MATCHER_BYTES. There is nothing to close. */
void matcher_start(Matcher *matcher, Arena memory);

/* A match, or the text between two. */
typedef struct Segment {
    size_t start;
    size_t end;
    bool is_match;
} Segment;

typedef struct Search {
    const Pattern *pattern;
    Matcher *matcher;
    Text subject;
    size_t position; /* The end of the last segment. */
    Segment ahead;   /* The next match, if `is_match`; otherwise there are no more. */
    int failure;     /* PCRE2's code, or 0. */
} Search;

/* `text` must be valid UTF-8. May keep a copy of it in the room. */
bool search_start(Search *search, const Pattern *pattern, Matcher *matcher, Text text, Room *room,
                  Error *err);

/* The segments cover the text, in order. False after the last, or after a failure. */
bool search_next(Search *search, Segment *segment);

/* False, with the error set, if the search ended in a failure. */
bool search_check(const Search *search, Error *err);

#endif
