#include "text/reply/parser.h"

#include "base/utf8.h"
#include "text/reply/call.h"
#include "text/reply/frame.h"
#include "text/reply/harmony.h"
#include "text/reply/markers.h"
#include "text/reply/take.h"

/* Blanks next to a marker are layout, so this many wait to see what follows them. */
#define BLANKS_HELD_MAX 64

/* Several times what a token holds on average, even in indented code. */
#define CALL_BYTES_A_TOKEN 32

/* Enough for any harmony header. */
#define FRAME_BYTES_MIN 1024

typedef enum Activity {
    READING_PROSE,
    FRAMING,
    GIVING_CALL,
} Activity;

/* The window holds, in order: prose that is settled, from `start` to `settled`; blanks that wait,
 * up to `scan`; and what has no meaning yet, up to `end`. */
typedef struct Progress {
    Text input;
    bool is_finished;
    size_t start;
    size_t settled;
    size_t scan;
    size_t end;

    Place place;
    Activity activity;
    Frame frame;
    ToolCall call;
} Progress;

struct ReplyParser {
    ReplyFormat format;
    Place first_place;
    Toolbox toolbox;
    size_t frame_bytes_max;
    char *window;
    size_t window_bytes;
    char piece[REPLY_PIECE_BYTES_MAX + 1];
    Progress at;
};

static Place first_place(const ReplySpec *spec) {
    if (spec->start == REPLY_IN_TEXT) return IN_TEXT;
    if (spec->format.reasoning == REASONING_NONE) return AT_START;
    if (spec->start == REPLY_IN_REASONING) return AT_REASONING;
    return spec->start == REPLY_PAST_REASONING ? AT_TEXT : AT_START;
}

static size_t frame_bytes_max(const ReplySpec *spec) {
    size_t call_tokens = json_array_size(spec->tools) > 0 ? spec->max_tokens : 0;
    return min_size(FRAME_BYTES_MIN + call_tokens * CALL_BYTES_A_TOKEN, REPLY_CALL_BYTES_MAX);
}

ReplyParser *reply_parser_layout(Arena *arena, const ReplySpec *spec) {
    ReplyParser parser = {
        .format = spec->format,
        .first_place = first_place(spec),
        .frame_bytes_max = frame_bytes_max(spec),
    };
    parser.toolbox = toolbox_layout(arena, spec->tools, call_style_has_tags(spec->format.calls));
    parser.window_bytes = BLANKS_HELD_MAX + parser.frame_bytes_max;
    parser.window = arena_take(arena, parser.window_bytes, 1);

    reply_parser_reset(&parser);
    return arena_keep(arena, &parser, sizeof parser);
}

bool reply_can_name_tool(Text name) {
    Text rest = name;
    return name.length > 0 && name.length <= REPLY_NAME_BYTES_MAX &&
           take_word(&rest).length == name.length;
}

void reply_parser_reset(ReplyParser *parser) {
    parser->at = (Progress){.place = parser->first_place};
}

void reply_parser_push(ReplyParser *parser, Text text) {
    CHECK(parser->at.input.length == 0 && !parser->at.is_finished);
    parser->at.input = text;
}

void reply_parser_finish(ReplyParser *parser) {
    parser->at.is_finished = true;
}

static Text window_text(const ReplyParser *parser, size_t from, size_t to) {
    return (Text){parser->window + from, to - from};
}

static bool has_all_input(const Progress *at) {
    return at->is_finished && at->input.length == 0;
}

/* Only a full window is moved up, so that no byte moves more than a few times. */
static void refill(ReplyParser *parser) {
    Progress *at = &parser->at;

    if (at->end == parser->window_bytes) {
        CHECK(at->start > 0);
        memmove(parser->window, parser->window + at->start, at->end - at->start);
        at->settled -= at->start;
        at->scan -= at->start;
        at->end -= at->start;
        at->start = 0;
    }

    size_t count = min_size(at->input.length, parser->window_bytes - at->end);
    memcpy(parser->window + at->end, at->input.data, count);
    at->end += count;
    at->input = text_after(at->input, count);
}

/* Drops the waiting blanks, and `count` bytes after them. */
static void drop(Progress *at, size_t count, Place next) {
    at->scan += count;
    at->start = at->settled = at->scan;
    at->place = next;
}

/* Makes prose of the waiting blanks, and of `count` bytes after them. */
static void settle(Progress *at, size_t count, Place next) {
    at->scan += count;
    at->settled = at->scan;
    at->place = next;
}

static bool is_reasoning(Place place) {
    return place == AT_REASONING || place == IN_REASONING;
}

static Match match_any(const Marker *list, Text text, const Progress *at, const Marker **found) {
    for (*found = list; (*found)->text; ++*found) {
        if (!((*found)->places & at->place)) continue;

        Match match = match_marker(text, (*found)->text, has_all_input(at));
        if (match != MATCH_NO) return match;
    }
    return MATCH_NO;
}

static Match find_marker(const ReplyParser *parser, Text text, const Marker **found) {
    Match match = match_any(reasoning_markers(parser->format.reasoning), text, &parser->at, found);
    if (match != MATCH_NO || parser->toolbox.count == 0) return match;

    return match_any(call_markers(parser->format.calls), text, &parser->at, found);
}

static void obey_marker(ReplyParser *parser, const Marker *marker) {
    Progress *at = &parser->at;
    Text text = text_of(marker->text);

    switch (marker->role) {
    case OPENS_REASONING: drop(at, text.length, AT_REASONING); break;
    case CLOSES_REASONING: drop(at, text.length, AT_TEXT); break;
    case FOLLOWS_CALL: drop(at, text.length, AFTER_CALL); break;
    case CLOSES_MESSAGE: drop(at, text.length, AT_TEXT); break;
    case OPENS_CALL:
    case OPENS_MESSAGE:
        at->frame = frame_open(parser->format.calls, text);
        at->activity = FRAMING;
        break;
    }
}

static void read_character(Progress *at, char first, size_t length) {
    bool follows_marker = at->place & (AT_REASONING | AT_TEXT | AFTER_CALL);

    if (first == '\n' && follows_marker) {
        drop(at, 1, at->place);
    } else if (is_blank(first)) {
        at->scan++;
        if (at->scan - at->settled > BLANKS_HELD_MAX)
            settle(at, 0, is_reasoning(at->place) ? IN_REASONING : IN_TEXT);
    } else {
        settle(at, length, is_reasoning(at->place) ? IN_REASONING : IN_TEXT);
    }
}

/* Reads up to a marker, and obeys it once the prose before it is out. False if it needs more. */
static bool read_prose(ReplyParser *parser) {
    Progress *at = &parser->at;

    while (at->scan < at->end) {
        Text rest = window_text(parser, at->scan, at->end);
        const Marker *marker;
        Match match = find_marker(parser, rest, &marker);
        if (match == MATCH_UNSETTLED) return false;

        if (match == MATCH_YES) {
            /* Harmony lays nothing out: a message's last blanks are its own. */
            if (marker->role == CLOSES_MESSAGE && at->place != AFTER_CALL) at->settled = at->scan;
            if (at->start == at->settled) obey_marker(parser, marker);
            return true;
        }

        Utf8Char character = utf8_decode(rest);
        if (character.status == UTF8_UNFINISHED && !has_all_input(at)) return false;
        read_character(at, rest.data[0], character.length);
    }

    if (has_all_input(at) && at->place != AFTER_CALL) at->settled = at->scan;
    return false;
}

/* Whether a frame that is no call was a harmony header, and then what comes after it. */
static bool read_header(const ReplyParser *parser, Text text, Place *next) {
    const Progress *at = &parser->at;
    *next = IN_TEXT;
    if (parser->format.calls != CALLS_HARMONY) return false;
    if (at->frame.state != FRAME_HEADER) return harmony_is_cut_header(text);

    HarmonyHeader header;
    if (!harmony_take_header(&text, &header)) return false;

    if (text_is(header.channel, "analysis")) *next = IN_REASONING;
    return true;
}

/* False if it needs more. */
static bool read_frame(ReplyParser *parser) {
    Progress *at = &parser->at;
    Text text = window_text(parser, at->scan, at->end);
    bool is_last = has_all_input(at) || text.length >= parser->frame_bytes_max;

    text.length = min_size(text.length, parser->frame_bytes_max);
    if (!frame_find_end(&at->frame, text, is_last)) return false;

    text.length = at->frame.length;
    bool is_call = at->frame.state == FRAME_CALL &&
                   tool_call_read(&at->call, parser->format.calls, text, &parser->toolbox);
    at->activity = is_call ? GIVING_CALL : READING_PROSE;

    Place next = AFTER_CALL;
    if (is_call || read_header(parser, text, &next))
        drop(at, text.length, next);
    else
        settle(at, text.length, IN_TEXT);
    return true;
}

static ReplyEvent give_prose(ReplyParser *parser) {
    Progress *at = &parser->at;
    Text rest = window_text(parser, at->start, at->settled);
    Text piece = take_characters(&rest, REPLY_PIECE_BYTES_MAX);

    at->start += piece.length;
    return (ReplyEvent){is_reasoning(at->place) ? REPLY_REASONING : REPLY_TEXT, piece};
}

/* The call's text stays in the window, which is not refilled meanwhile. */
static ReplyEvent give_rest_of_call(ReplyParser *parser) {
    Buffer piece = buffer_over(parser->piece, sizeof parser->piece);
    Text arguments = tool_call_next_arguments(&parser->at.call, &parser->toolbox, &piece);
    if (arguments.length > 0) return (ReplyEvent){REPLY_ARGUMENTS, arguments};

    parser->at.activity = READING_PROSE;
    return (ReplyEvent){REPLY_CALL_END, arguments};
}

ReplyStatus reply_parser_next(ReplyParser *parser, ReplyEvent *event) {
    Progress *at = &parser->at;

    if (at->activity == GIVING_CALL) {
        *event = give_rest_of_call(parser);
        return REPLY_EVENT;
    }

    while (at->start == at->settled) {
        bool has_moved = at->activity == FRAMING ? read_frame(parser) : read_prose(parser);

        if (at->activity == GIVING_CALL) {
            *event = (ReplyEvent){REPLY_CALL_START, at->call.name};
            return REPLY_EVENT;
        }
        if (has_moved || at->start < at->settled) continue;
        if (at->input.length == 0) return at->is_finished ? REPLY_END : REPLY_HUNGRY;
        refill(parser);
    }

    *event = give_prose(parser);
    return REPLY_EVENT;
}
