/* markers.h: the text that has a meaning in each format, and where it has it. */
#ifndef SNUG_TEXT_REPLY_MARKERS_H
#define SNUG_TEXT_REPLY_MARKERS_H

#include "text/reply/format.h"

#define MARKER_BYTES_MAX 64

#define DEEPSEEK_CALLS_OPEN "<｜tool▁calls▁begin｜>"
#define DEEPSEEK_CALL_OPEN "<｜tool▁call▁begin｜>"
#define DEEPSEEK_SEPARATOR "<｜tool▁sep｜>"
#define DEEPSEEK_CALL_CLOSE "<｜tool▁call▁end｜>"
#define DEEPSEEK_CALLS_CLOSE "<｜tool▁calls▁end｜>"
#define DEEPSEEK_TAGS                                                                              \
    DEEPSEEK_CALLS_OPEN DEEPSEEK_CALL_OPEN DEEPSEEK_SEPARATOR DEEPSEEK_CALL_CLOSE                  \
        DEEPSEEK_CALLS_CLOSE

/* Where in a reply the parser is. Blanks do not move it on. */
typedef enum Place {
    AT_START = 1 << 0,
    AT_REASONING = 1 << 1,
    IN_REASONING = 1 << 2,
    AT_TEXT = 1 << 3,
    IN_TEXT = 1 << 4,
    AFTER_CALL = 1 << 5,
} Place;

typedef enum Role {
    OPENS_REASONING,
    CLOSES_REASONING,
    OPENS_CALL,
    FOLLOWS_CALL, /* A call is whole without it. */
    OPENS_MESSAGE,
    CLOSES_MESSAGE,
} Role;

typedef struct Marker {
    const char *text; /* NULL ends a list. */
    Role role;
    unsigned places;
} Marker;

const Marker *reasoning_markers(ReasoningStyle style);
const Marker *call_markers(CallStyle style);

typedef enum Match {
    MATCH_NO,
    MATCH_YES,
    MATCH_UNSETTLED,
} Match;

/* Whether `text`, which is not empty and may go on unless `is_last`, starts with `marker`. */
static inline Match match_marker(Text text, const char *marker, bool is_last) {
    if (!marker || text.data[0] != marker[0]) return MATCH_NO;
    if (text_starts_with(text, text_of(marker))) return MATCH_YES;
    return !is_last && text_starts_with(text_of(marker), text) ? MATCH_UNSETTLED : MATCH_NO;
}

#endif
