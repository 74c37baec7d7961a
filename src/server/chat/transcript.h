/* transcript.h: the one event stream that every API's answer is written from.
 * A reply is a series of items: reasoning, text and tool calls. Nothing is stored, so an API that
 * repeats an item rewinds and reads it again. */
#ifndef SNUG_SERVER_CHAT_TRANSCRIPT_H
#define SNUG_SERVER_CHAT_TRANSCRIPT_H

#include "engine/output.h"
#include "server/id.h"
#include "text/reply/parser.h"

typedef struct Transcript Transcript;

typedef struct TranscriptSpec {
    ReplySpec reply;
    const Tokenizer *tokenizer;
    bool shows_special_tokens;
    bool allows_one_call; /* Further calls are left out. */
} TranscriptSpec;

typedef enum ItemKind {
    ITEM_REASONING,
    ITEM_TEXT,
    ITEM_CALL,
} ItemKind;

typedef enum TranscriptStep {
    ITEM_BEGINS, /* The text is a call's name. A call never waits before it ends. */
    ITEM_GROWS,  /* A call's pieces join to a JSON object. */
    ITEM_ENDS,
    TRANSCRIPT_WAITS, /* Until the engine's next notification. */
    TRANSCRIPT_ENDS,
    TRANSCRIPT_BREAKS, /* The engine gave up on the request. */
} TranscriptStep;

typedef struct TranscriptEvent {
    TranscriptStep step;
    ItemKind kind;
    uint32_t item;   /* Counted from 0, */
    uint32_t call;   /* and among the calls alone. */
    Text text;       /* REPLY_PIECE_BYTES_MAX at most. Lasts until the next read. */
    bool is_cut_off; /* At an item's end: the token limit ended it. */
} TranscriptEvent;

/* NULL while the arena is measuring. */
Transcript *transcript_layout(Arena *arena, const TranscriptSpec *spec, const Request *request);

TranscriptEvent transcript_next(Transcript *transcript);

/* So that this item, which has begun before, begins next. */
void transcript_rewind(Transcript *transcript, uint32_t item);

/* Makes it wait at this position of the request, for an answer that goes token by token. */
void transcript_set_limit(Transcript *transcript, uint32_t position);

/* These count what has been read. */
uint32_t transcript_calls(const Transcript *transcript);
uint32_t transcript_reasoning_tokens(const Transcript *transcript);

/* For the reply, or for an item of it. The same however often it is asked for. */
Id transcript_id(const Transcript *transcript, const char *prefix, uint32_t item);

#endif
