/* transfer.h: one HttpCall under way: the requests it takes, and what follows each answer. */
#ifndef SNUG_CHECKPOINT_HUB_TRANSFER_H
#define SNUG_CHECKPOINT_HUB_TRANSFER_H

#include <curl/curl.h>

#include "checkpoint/hub/http.h"

typedef enum TransferState {
    TRANSFER_IDLE,    /* Before it begins and after it finishes. */
    TRANSFER_WAITING, /* Its next request goes out at `deadline`. */
    TRANSFER_RUNNING, /* Its request has stalled if nothing comes by `deadline`. */
} TransferState;

/* What belongs to a single request. */
typedef struct Exchange {
    uint64_t first_position;
    uint64_t body_bytes;
    bool hung_up; /* By our choice. */
    bool failed;  /* For good, with the cause in `err`. */
    char problem[CURL_ERROR_SIZE];
} Exchange;

/* Zero it and set the first three. It serves one call after another. */
typedef struct Transfer {
    const HubSettings *settings;
    const HttpBatch *batch;
    Error *err;

    TransferState state;
    double deadline;
    HttpCall call;
    char *redirect; /* Where the call's address led, or NULL. */
    Origin origin;
    uint32_t redirect_count;
    uint32_t failure_count;
    bool uses_head;

    CURL *easy;
    struct curl_slist *headers;
    Exchange exchange;
} Transfer;

bool transfer_begin(Transfer *transfer, size_t index);

/* Sets `easy` up for the next request, and leaves the transfer running. */
bool transfer_prepare(Transfer *transfer);

/* Takes the request's result, and leaves the transfer waiting or idle. */
bool transfer_conclude(Transfer *transfer, CURLcode result);

void transfer_free(Transfer *transfer);

#endif
