/* parser.h: a model's output as a stream of text, reasoning and tool calls.
 * A call is held back until it is whole, so one that is malformed or cut off can still come out as
 * text. What comes out does not depend on how the input was split, except in where pieces end. */
#ifndef SNUG_TEXT_REPLY_PARSER_H
#define SNUG_TEXT_REPLY_PARSER_H

#include "base/json.h"
#include "text/reply/format.h"

/* No event's text is longer. */
#define REPLY_PIECE_BYTES_MAX 2048

/* A tool's name is at most this long, with no blank and none of "\<>[]{} in it. */
#define REPLY_NAME_BYTES_MAX 256

/* A longer call comes out as text. */
#define REPLY_CALL_BYTES_MAX (256 * KIB)

typedef struct ReplyParser ReplyParser;

typedef struct ReplySpec {
    ReplyFormat format;
    ReplyStart start;
    const json_t *tools; /* As the template takes them. NULL or empty: calls stay text. */
    uint32_t max_tokens; /* A short reply needs less room for a call. */
} ReplySpec;

typedef enum ReplyEventKind {
    REPLY_TEXT,
    REPLY_REASONING,
    REPLY_CALL_START, /* The text is the tool's name. */
    REPLY_ARGUMENTS,  /* One or more follow each start, and join to a valid JSON object. */
    REPLY_CALL_END,
} ReplyEventKind;

typedef struct ReplyEvent {
    ReplyEventKind kind;
    Text text; /* Whole characters, and empty only at a call's end. Lasts until the next read. */
} ReplyEvent;

typedef enum ReplyStatus {
    REPLY_EVENT,
    REPLY_HUNGRY, /* Push more, or finish. */
    REPLY_END,
} ReplyStatus;

/* Copies what it needs of the tools. NULL while the arena is measuring. */
ReplyParser *reply_parser_layout(Arena *arena, const ReplySpec *spec);

/* Whether a call to a tool of this name would be read as one. */
bool reply_can_name_tool(Text name);

/* Back to the start, for another reply or another pass over the same one. */
void reply_parser_reset(ReplyParser *parser);

/* Only at the start or after REPLY_HUNGRY. `text` is borrowed until the next REPLY_HUNGRY. */
void reply_parser_push(ReplyParser *parser, Text text);

/* Nothing follows what was pushed. */
void reply_parser_finish(ReplyParser *parser);

ReplyStatus reply_parser_next(ReplyParser *parser, ReplyEvent *event);

#endif
