/* format.h: how a model marks its reasoning and its tool calls, as its chat template shows. */
#ifndef SNUG_TEXT_REPLY_FORMAT_H
#define SNUG_TEXT_REPLY_FORMAT_H

#include "base/text.h"

typedef enum CallStyle {
    CALLS_HERMES, /* Also for a template that shows no calls. */
    CALLS_QWEN_XML,
    CALLS_LLAMA,
    CALLS_MISTRAL_LIST,
    CALLS_MISTRAL,
    CALLS_GLM,
    CALLS_DEEPSEEK_V3, /* And R1. */
    CALLS_DEEPSEEK_V3_1,
    CALLS_HARMONY,
} CallStyle;

typedef enum ReasoningStyle {
    REASONING_NONE,
    REASONING_THINK_TAGS,
    REASONING_MISTRAL,
    REASONING_HARMONY,
} ReasoningStyle;

typedef struct ReplyFormat {
    CallStyle calls;
    ReasoningStyle reasoning;
} ReplyFormat;

ReplyFormat reply_format_of_template(Text source);

/* Where a prompt leaves the model. */
typedef enum ReplyStart {
    REPLY_MAY_REASON,
    REPLY_IN_REASONING,
    REPLY_PAST_REASONING,
    REPLY_IN_TEXT, /* Of a message that it goes on with. */
} ReplyStart;

ReplyStart reply_start_after(ReplyFormat format, Text prompt);

/* Whether the parser needs to see this special token. The others are no part of a reply. */
bool reply_is_marker(ReplyFormat format, Text special_token);

/* The literal text of a reply that is forced, which the parser reads back. None is NULL:
 *
 *   [reasoning_open ... reasoning_close] answer_open ANSWER
 *   [reasoning_open ... reasoning_close] calls_open CALL {call_separator CALL} calls_close
 *
 * CALL is: call_open NAME call_middle JSON-OBJECT call_close. An end token follows. */
typedef struct ReplySyntax {
    const char *reasoning_open; /* Both are empty for a model that does not reason. */
    const char *reasoning_close;
    const char *answer_open;

    const char *calls_open;
    const char *call_open;
    const char *call_middle;
    const char *call_close;
    const char *call_separator;
    const char *calls_close;

    /* Shows, in a reply that is not forced, that a call has begun. It is a part of `calls_open` or
     * of `call_open`, or else it stands before them. */
    const char *call_sign;

    bool has_parallel_calls; /* Whether the model was taught more than one call a turn. */
} ReplySyntax;

ReplySyntax reply_syntax(ReplyFormat format);

#endif
