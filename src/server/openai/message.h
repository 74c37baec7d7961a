/* message.h: a chat choice's "message", or its next "delta", from the transcript.
 * Items of one kind share a field. A whole message reads the transcript once for each field, and a
 * delta leaves what it has no field for to the next. */
#ifndef SNUG_SERVER_OPENAI_MESSAGE_H
#define SNUG_SERVER_OPENAI_MESSAGE_H

#include "base/json_writer.h"
#include "server/chat/transcript.h"

/* Zero all but the first two to start. */
typedef struct Message {
    Transcript *transcript;
    bool streams;

    bool has_role;
    bool is_open;
    unsigned written; /* A bit for each kind whose field has begun. */
    bool is_in_field;
    ItemKind field;
    bool needs_another_reading;

    bool has_held; /* Whether another delta is due, even if no token follows. */
    TranscriptEvent held;
} Message;

/* Writes one piece, and returns whether the object is whole. */
bool message_write(Message *message, JsonWriter *json);

#endif
