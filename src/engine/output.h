/* output.h: a request's tokens as a stream of events with valid text.
 * Text is decoded as it is read and never stored, so a request can be read any number of times. */
#ifndef SNUG_ENGINE_OUTPUT_H
#define SNUG_ENGINE_OUTPUT_H

#include "base/utf8.h"
#include "engine/request.h"

/* Each invalid byte can become a three-byte U+FFFD. */
#define DECODED_BYTES_MAX (3 * (TOKEN_BYTES_MAX + UTF8_BYTES_MAX) + 1)

/* Turns tokens' bytes into whole characters. Zero it to start. */
typedef struct TextDecoder {
    char held[UTF8_BYTES_MAX]; /* An unfinished character. */
    uint32_t held_count;
    char text[DECODED_BYTES_MAX];
} TextDecoder;

/* `bytes` are one token's at most. `is_last` lets go of an unfinished character, as U+FFFD.
 * The result lasts until the next call. */
Text text_decoder_push(TextDecoder *decoder, Text bytes, bool is_last);

typedef struct OutputEvent {
    uint32_t position;
    uint32_t token;
    Text text; /* What this token adds; often empty. Lasts until the next read. */
} OutputEvent;

typedef enum OutputStatus {
    OUTPUT_TOKEN,
    OUTPUT_WAIT, /* Until the engine's next notification. */
    OUTPUT_END,  /* See request_progress for why. */
} OutputStatus;

typedef struct OutputReader {
    const Request *request;
    const Tokenizer *tokenizer;
    uint32_t position;
    size_t text_bytes;
    bool at_text_start;
    TextDecoder decoder;
} OutputReader;

/* With `echo` the prompt's tokens come first. Without a tokenizer every text is empty. */
void output_open(OutputReader *reader, const Request *request, const Tokenizer *tokenizer,
                 bool echo);

/* One event for every token, in order. A token that may begin a stop string waits until that is
 * settled; the text of a stop string and of an end token is left out. */
OutputStatus output_next(OutputReader *reader, OutputEvent *event);

#endif
