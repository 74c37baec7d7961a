#include "text/reply/frame.h"

#include "base/scan.h"
#include "base/utf8.h"
#include "text/reply/markers.h"
#include "text/reply/parser.h"
#include "text/reply/take.h"

/* Text that only mentions a marker should not stall a stream for long. */
#define TAGS_BYTES_MAX (REPLY_NAME_BYTES_MAX + 2 * MARKER_BYTES_MAX)

typedef struct Edge {
    const char *marker; /* NULL ends a list. */
    FrameState from;
    FrameState to;
} Edge;

/* A marker that breaks a frame stays outside it, where it may open the next. */
static const Edge hermes[] = {{"<tool_call>", FRAME_IN_TAGS, FRAME_BROKEN}, {0}};
static const Edge llama[] = {{"<|python_tag|>", FRAME_IN_TAGS, FRAME_BROKEN}, {0}};

/* A value that was left open must not swallow the next one. */
static const Edge qwen_xml[] = {
    {"<tool_call>", FRAME_IN_TAGS, FRAME_BROKEN},    {"<parameter=", FRAME_IN_TAGS, FRAME_IN_VALUE},
    {"</parameter>", FRAME_IN_VALUE, FRAME_IN_TAGS}, {"<parameter=", FRAME_IN_VALUE, FRAME_BROKEN},
    {"</function>", FRAME_IN_TAGS, FRAME_CALL},      {0},
};

static const Edge glm[] = {
    {"<tool_call>", FRAME_IN_TAGS, FRAME_BROKEN},    {"<arg_value>", FRAME_IN_TAGS, FRAME_IN_VALUE},
    {"</arg_value>", FRAME_IN_VALUE, FRAME_IN_TAGS}, {"<arg_key>", FRAME_IN_VALUE, FRAME_BROKEN},
    {"</tool_call>", FRAME_IN_TAGS, FRAME_CALL},     {0},
};

static const Edge mistral[] = {
    {"[TOOL_CALLS]", FRAME_IN_TAGS, FRAME_BROKEN},
    {"[TOOL_CALLS]", FRAME_IN_JSON, FRAME_BROKEN},
    {0},
};

static const Edge deepseek[] = {{DEEPSEEK_CALL_OPEN, FRAME_IN_TAGS, FRAME_BROKEN}, {0}};

static const Edge harmony[] = {
    {"<|message|>", FRAME_IN_HEADER, FRAME_HEADER},
    {"<|start|>", FRAME_IN_HEADER, FRAME_BROKEN},
    {"<|end|>", FRAME_IN_HEADER, FRAME_BROKEN},
    {"<", FRAME_IN_TAGS, FRAME_BROKEN},
    {0},
};

static const Edge *const edges[] = {
    [CALLS_HERMES] = hermes,        [CALLS_QWEN_XML] = qwen_xml,      [CALLS_LLAMA] = llama,
    [CALLS_MISTRAL_LIST] = mistral, [CALLS_MISTRAL] = mistral,        [CALLS_GLM] = glm,
    [CALLS_DEEPSEEK_V3] = deepseek, [CALLS_DEEPSEEK_V3_1] = deepseek, [CALLS_HARMONY] = harmony,
};

Frame frame_open(CallStyle style, Text marker) {
    Frame frame = {.style = style, .state = FRAME_IN_TAGS, .length = marker.length};

    if (style == CALLS_HARMONY) frame.state = FRAME_IN_HEADER;
    if (text_is(marker, "{")) {
        frame.state = FRAME_IN_JSON;
        frame.depth = 1;
    }
    return frame;
}

static FrameState state_after(Frame *frame, char c) {
    switch (frame->state) {
    case FRAME_IN_HEADER:
    case FRAME_IN_TAGS:
        if (frame->length - frame->tags_start > TAGS_BYTES_MAX) return FRAME_BROKEN;
        if (c != '{' || frame->state == FRAME_IN_HEADER) return frame->state;
        frame->depth = 1;
        return FRAME_IN_JSON;
    case FRAME_IN_JSON:
        if (c == '<') return FRAME_BROKEN;
        if (c == '"') return FRAME_IN_STRING;
        if (c == '{') frame->depth++;
        return c == '}' && --frame->depth == 0 ? FRAME_CALL : FRAME_IN_JSON;
    case FRAME_IN_STRING:
        if (c == '\n') return FRAME_BROKEN;
        if (c == '\\') return FRAME_IN_ESCAPE;
        return c == '"' ? FRAME_IN_JSON : FRAME_IN_STRING;
    case FRAME_IN_ESCAPE: return FRAME_IN_STRING;
    default: return frame->state;
    }
}

static void follow_edge(Frame *frame, const Edge *edge, Text text) {
    frame->state = edge->to;
    if (frame->state == FRAME_BROKEN) return;

    frame->length += strlen(edge->marker);
    frame->tags_start = frame->length;

    /* A message with a recipient is a call, whose arguments are still to come. */
    if (frame->state == FRAME_HEADER && text_contains((Text){text.data, frame->length}, "to="))
        frame->state = FRAME_IN_TAGS;
}

/* Takes a marker or a character. False when the text ends first. */
static bool advance(Frame *frame, Text text, bool is_last) {
    Text rest = text_after(text, frame->length);
    if (rest.length == 0) return false;

    for (const Edge *edge = edges[frame->style]; edge->marker; edge++) {
        if (edge->from != frame->state) continue;

        Match match = match_marker(rest, edge->marker, is_last);
        if (match == MATCH_YES) follow_edge(frame, edge, text);
        if (match != MATCH_NO) return match == MATCH_YES;
    }

    Utf8Char character = utf8_decode(rest);
    if (character.status == UTF8_UNFINISHED) return false;

    frame->state = state_after(frame, rest.data[0]);
    if (frame->state != FRAME_BROKEN) frame->length += character.length;
    return true;
}

bool frame_find_end(Frame *frame, Text text, bool is_last) {
    while (frame->state < FRAME_CALL) {
        if (advance(frame, text, is_last)) continue;
        if (!is_last) return false;
        frame->state = FRAME_BROKEN;
    }
    return true;
}
