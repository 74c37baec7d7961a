#include "text/tokenizer/pattern.h"

#include "base/utf8.h"
#include "text/tokenizer/regex_syntax.h"
#include "text/tokenizer/unicode.h"

/* A match may step back over a long run a few times; the limit stops only runaway patterns. */
#define MATCH_STEPS_BASE ((size_t)10000000)
#define MATCH_STEPS_PER_BYTE 32

/* PCRE2 takes this for white space, as Unicode did until 6.3. */
#define MONGOLIAN_VOWEL_SEPARATOR 0x180E
#define ZERO_WIDTH_SPACE 0x200B

typedef struct Reason {
    PCRE2_UCHAR text[256];
} Reason;

static Reason reason_of(int code) {
    Reason reason = {0};
    pcre2_get_error_message(code, reason.text, sizeof reason.text);
    return reason;
}

bool pattern_compile(Pattern *pattern, Text source, Error *err) {
    if (!regex_syntax_check(source, &pattern->uses_categories, err)) return false;

    int code;
    PCRE2_SIZE offset;
    pattern->regex = pcre2_compile((PCRE2_SPTR)source.data, source.length,
                                   PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &code, &offset, NULL);
    if (!pattern->regex)
        return fail(err,
                    "the regular expression is invalid at byte %zu (%s); use the model's "
                    "original file",
                    offset, (const char *)reason_of(code).text);

    /* Where this fails, matching falls back on the interpreter. */
    pcre2_jit_compile(pattern->regex, PCRE2_JIT_COMPLETE);
    return true;
}

void pattern_close(Pattern *pattern) {
    pcre2_code_free(pattern->regex);
    pattern->regex = NULL;
}

static void *take_from_arena(PCRE2_SIZE bytes, void *arena) {
    return arena_try_take(arena, bytes, 1);
}

static void leave_in_arena(void *memory, void *arena) {
    (void)memory;
    (void)arena;
}

void matcher_start(Matcher *matcher, Arena memory) {
    matcher->memory = memory;

    pcre2_general_context *allocator =
        pcre2_general_context_create(take_from_arena, leave_in_arena, &matcher->memory);
    matcher->context = pcre2_match_context_create(allocator);
    matcher->match = pcre2_match_data_create(1, allocator);
    CHECK(allocator && matcher->context && matcher->match);
}

static uint32_t stand_in_for(const Pattern *pattern, uint32_t code) {
    if (code == MONGOLIAN_VOWEL_SEPARATOR) return ZERO_WIDTH_SPACE;
    return pattern->uses_categories ? unicode_stand_in(code) : code;
}

/* Where PCRE2 would class a character differently from Oniguruma, searches a copy in which it is
 * swapped for one that they agree on. That has the same length, so offsets carry over. */
static bool swap_disputed_characters(Search *search, Room *room, Error *err) {
    Text text = search->subject;
    char *copy = NULL;

    for (size_t at = 0; at < text.length; at++) {
        /* Only characters of three bytes and more are disputed. */
        if ((uint8_t)text.data[at] < 0xE0) continue;

        uint32_t code = utf8_decode(text_after(text, at)).code;
        uint32_t stand_in = stand_in_for(search->pattern, code);
        if (stand_in == code) continue;

        if (!copy) copy = room_keep(room, text, err);
        if (!copy) return false;
        utf8_encode(stand_in, copy + at);
    }

    if (copy) search->subject.data = copy;
    return true;
}

static Segment find_string(const Search *search, size_t from) {
    Text string = search->pattern->string;
    if (string.length == 0) return (Segment){from, from, true};

    Text rest = text_after(search->subject, from);
    const char *found = memmem(rest.data, rest.length, string.data, string.length);
    if (!found) return (Segment){0};

    size_t start = (size_t)(found - search->subject.data);
    return (Segment){start, start + string.length, true};
}

static Segment find_regex(Search *search, size_t from) {
    Matcher *matcher = search->matcher;
    Text subject = search->subject;

    size_t steps = add_sat(MATCH_STEPS_BASE, mul_sat(subject.length, MATCH_STEPS_PER_BYTE));
    pcre2_set_match_limit(matcher->context, (uint32_t)min_size(steps, UINT32_MAX));

    /* PCRE2's own check of the UTF-8 would read the rest of the text again for each match. */
    int result = pcre2_match(search->pattern->regex, (PCRE2_SPTR)subject.data, subject.length, from,
                             PCRE2_NO_UTF_CHECK, matcher->match, matcher->context);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) search->failure = result;
    if (result < 0) return (Segment){0};

    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(matcher->match);
    return (Segment){bounds[0], bounds[1], true};
}

static Segment find_from(Search *search, size_t from) {
    return search->pattern->regex ? find_regex(search, from) : find_string(search, from);
}

/* As in Oniguruma, an empty match does not count where another has just ended. */
static Segment find_after_match(Search *search, size_t end) {
    if (end == search->subject.length) return (Segment){0};

    Segment next = find_from(search, end);
    if (!next.is_match || next.end > end) return next;

    return find_from(search, end + utf8_decode(text_after(search->subject, end)).length);
}

bool search_start(Search *search, const Pattern *pattern, Matcher *matcher, Text text, Room *room,
                  Error *err) {
    *search = (Search){.pattern = pattern, .matcher = matcher, .subject = text};
    if (pattern->regex && !swap_disputed_characters(search, room, err)) return false;

    if (text.length > 0) search->ahead = find_from(search, 0);
    return true;
}

bool search_next(Search *search, Segment *segment) {
    if (search->failure) return false;

    size_t gap_end = search->ahead.is_match ? search->ahead.start : search->subject.length;

    if (search->position < gap_end) {
        *segment = (Segment){search->position, gap_end, false};
    } else if (search->ahead.is_match) {
        *segment = search->ahead;
        search->ahead = find_after_match(search, segment->end);
    } else {
        return false;
    }

    search->position = segment->end;
    return true;
}

bool search_check(const Search *search, Error *err) {
    if (!search->failure) return true;

    return fail_as(err, ERROR_NO_ROOM,
                   "the tokenizer's regular expression gave up on this text (%s); shorten its "
                   "longest unbroken run",
                   (const char *)reason_of(search->failure).text);
}
