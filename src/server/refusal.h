/* refusal.h: why a request is not served, before any API gives that its shape. */
#ifndef SNUG_SERVER_REFUSAL_H
#define SNUG_SERVER_REFUSAL_H

#include "base/error.h"

typedef enum HttpStatus {
    HTTP_OK = 200,
    HTTP_NO_CONTENT = 204,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_REQUEST_TIMEOUT = 408,
    HTTP_CONTENT_TOO_LARGE = 413,
    HTTP_UNSUPPORTED_MEDIA_TYPE = 415,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_SERVICE_UNAVAILABLE = 503,
} HttpStatus;

typedef struct Refusal {
    HttpStatus status;
    const char *code; /* For programs to match on, or NULL. */
    Error error;
} Refusal;

static inline Error *refusal_begin(Refusal *refusal, HttpStatus status, const char *code) {
    refusal->status = status;
    refusal->code = code;
    return &refusal->error;
}

/* Evaluates to false, as fail does. */
#define refuse(refusal, status, code, ...) fail(refusal_begin(refusal, status, code), __VA_ARGS__)

static inline bool refuse_as_stopping(Refusal *refusal) {
    return refuse(refusal, HTTP_SERVICE_UNAVAILABLE, "server_stopping",
                  "the server is stopping; send the request again once it is back");
}

#endif
