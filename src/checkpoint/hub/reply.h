/* reply.h: the headers of one HTTP response that matter to us. Nothing in them is trusted yet. */
#ifndef SNUG_CHECKPOINT_HUB_REPLY_H
#define SNUG_CHECKPOINT_HUB_REPLY_H

#include "checkpoint/source.h"

/* Empty when absent, and cut when long. */
typedef struct HeaderValue {
    char text[160];
} HeaderValue;

/* Numbers are SIZE_UNKNOWN when absent. */
typedef struct Reply {
    int status;
    uint64_t content_length;
    uint64_t range_start;
    uint64_t range_total;
    uint64_t linked_size;
    uint64_t retry_seconds;
    HeaderValue commit;
    HeaderValue etag; /* Etags come without quotes or "W/". */
    HeaderValue linked_etag;
    HeaderValue modified;
    HeaderValue error_code;
    HeaderValue error_message;
} Reply;

void reply_clear(Reply *reply);

/* Takes one line of a response's head. A status line begins afresh. */
void reply_add_line(Reply *reply, Text line);

static inline bool reply_has_file(const Reply *reply) {
    return reply->status == 200 || reply->status == 206;
}

#endif
