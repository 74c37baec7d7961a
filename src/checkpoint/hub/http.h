/* http.h: reads files over HTTP, many at once. A caller sees each as one unbroken run of bytes,
 * whatever redirects, retries and ranges that took, and whether or not the server knows ranges. */
#ifndef SNUG_CHECKPOINT_HUB_HTTP_H
#define SNUG_CHECKPOINT_HUB_HTTP_H

#include "checkpoint/hub/reply.h"
#include "checkpoint/hub/settings.h"

#define HTTP_TO_THE_END UINT64_MAX

/* What the Hub says of a file, gathered along its redirects. Empty where it does not say. */
typedef struct FileFacts {
    HeaderValue commit;
    HeaderValue etag;
    uint64_t size;
} FileFacts;

typedef struct HttpCall {
    size_t index;
    Path url;
    uint64_t position; /* The next byte to be received. */
    uint64_t end;      /* `receive` may raise it. More than was asked for may come. */
    uint64_t size;     /* Of the whole file. If it is known beforehand, the server must agree. */
    Reply reply;       /* The last one. */
    bool left_the_hub; /* Whether that came from another origin than the endpoint. */
    FileFacts facts;
} HttpCall;

typedef struct HttpBatch {
    size_t count;
    uint32_t attempts; /* How many failures in a row, with no byte gained, end a call. */
    double silence_seconds;
    void *context;

    /* Sets `url`, and whatever else differs from reading a whole file of unknown size. */
    bool (*begin)(void *context, HttpCall *call, Error *err);

    /* The bytes at `position`. Leave it NULL to ask only for what the Hub says of each file. */
    bool (*receive)(void *context, HttpCall *call, Text bytes, Error *err);

    /* Called with the server's last word, which may be a refusal. */
    bool (*finish)(void *context, const HttpCall *call, Error *err);
} HttpBatch;

/* Zero it and set `settings`. Connections stay open from one batch to the next. */
typedef struct HttpClient {
    const HubSettings *settings;
    void *multi;
} HttpClient;

/* Stops at the first failure. */
bool http_run(HttpClient *client, const HttpBatch *batch, Error *err);

/* Closes the connections and frees libcurl's memory. The client can be used again. */
void http_rest(HttpClient *client);

#endif
