#include "checkpoint/hub/reply.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/scan.h"

void reply_clear(Reply *reply) {
    *reply = (Reply){
        .content_length = SIZE_UNKNOWN,
        .range_start = SIZE_UNKNOWN,
        .range_total = SIZE_UNKNOWN,
        .linked_size = SIZE_UNKNOWN,
        .retry_seconds = SIZE_UNKNOWN,
    };
}

static HeaderValue value_of(Text text) {
    HeaderValue value = {0};
    memcpy(value.text, text.data, min_size(text.length, sizeof value.text - 1));
    return value;
}

static HeaderValue etag_of(Text text) {
    if (text_starts_with(text, text_of("W/"))) text = text_after(text, 2);
    if (text_starts_with(text, text_of("\""))) text = text_after(text, 1);
    if (text.length > 0 && text.data[text.length - 1] == '"') text.length--;
    return value_of(text);
}

/* One that is too large saturates, and so reads as unknown. */
static uint64_t number_at(const char *text) {
    return isdigit((unsigned char)*text) ? strtoull(text, NULL, 10) : SIZE_UNKNOWN;
}

static uint64_t number_after(const char *text, char mark) {
    const char *found = strchr(text, mark);
    return found ? number_at(found + 1) : SIZE_UNKNOWN;
}

static void add_header(Reply *reply, Text name, Text text) {
    HeaderValue value = value_of(text);

    if (text_is_caseless(name, "Content-Length")) reply->content_length = number_at(value.text);
    if (text_is_caseless(name, "X-Linked-Size")) reply->linked_size = number_at(value.text);
    if (text_is_caseless(name, "Retry-After")) reply->retry_seconds = number_at(value.text);
    if (text_is_caseless(name, "X-Repo-Commit")) reply->commit = value;
    if (text_is_caseless(name, "ETag")) reply->etag = etag_of(text);
    if (text_is_caseless(name, "X-Linked-Etag")) reply->linked_etag = etag_of(text);
    if (text_is_caseless(name, "Last-Modified")) reply->modified = value;
    if (text_is_caseless(name, "X-Error-Code")) reply->error_code = value;
    if (text_is_caseless(name, "X-Error-Message")) reply->error_message = value;

    if (text_is_caseless(name, "Content-Range")) { /* bytes START-END/TOTAL */
        reply->range_start = number_after(value.text, ' ');
        reply->range_total = number_after(value.text, '/');
    }
}

void reply_add_line(Reply *reply, Text line) {
    if (text_starts_with(line, text_of("HTTP/"))) {
        HeaderValue status_line = value_of(line);
        reply_clear(reply);
        reply->status = (int)min_size(number_after(status_line.text, ' '), 999);
        return;
    }

    const char *colon = memchr(line.data, ':', line.length);
    if (!colon) return;

    Text name = {line.data, (size_t)(colon - line.data)};
    add_header(reply, name, text_trim_blanks(text_after(line, name.length + 1)));
}
