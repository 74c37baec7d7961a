#include "checkpoint/hub/http.h"

#include <math.h>
#include <stdlib.h>

#include "base/os.h"
#include "checkpoint/hub/transfer.h"

/* A small mirror drops a burst of connections, so each finished call makes room for one more. */
#define PARALLEL_AT_FIRST 6
#define PARALLEL_MAX 32

typedef struct Run {
    CURLM *multi;
    const HttpBatch *batch;
    Transfer *transfers;
    size_t transfer_count;
    size_t begun;
    size_t finished;
} Run;

static bool conclude(Run *run, Transfer *transfer, CURLcode result) {
    curl_multi_remove_handle(run->multi, transfer->easy);
    if (!transfer_conclude(transfer, result)) return false;

    if (transfer->state == TRANSFER_IDLE) run->finished++;
    return true;
}

static bool send_requests(Run *run, Error *err) {
    size_t allowed = min_size(PARALLEL_AT_FIRST + run->finished, run->transfer_count);

    for (Transfer *transfer = run->transfers; transfer < run->transfers + allowed; transfer++) {
        if (transfer->state == TRANSFER_IDLE && run->begun < run->batch->count &&
            !transfer_begin(transfer, run->begun++))
            return false;
        if (transfer->state != TRANSFER_WAITING || transfer->deadline > os_seconds()) continue;

        if (!transfer_prepare(transfer)) return false;
        curl_easy_setopt(transfer->easy, CURLOPT_PRIVATE, transfer);

        CURLMcode result = curl_multi_add_handle(run->multi, transfer->easy);
        if (result != CURLM_OK) return fail(err, "libcurl: %s", curl_multi_strerror(result));
    }
    return true;
}

static bool exchange_bytes(Run *run, Error *err) {
    double seconds = 1;
    for (size_t i = 0; i < run->transfer_count; i++)
        if (run->transfers[i].state != TRANSFER_IDLE)
            seconds = fmin(seconds, run->transfers[i].deadline - os_seconds());

    int running;
    CURLMcode result = curl_multi_poll(run->multi, NULL, 0, (int)fmax(1, seconds * 1000), NULL);
    if (result == CURLM_OK) result = curl_multi_perform(run->multi, &running);
    return result == CURLM_OK || fail(err, "libcurl: %s", curl_multi_strerror(result));
}

static bool collect_answers(Run *run) {
    int left;
    for (const CURLMsg *message; (message = curl_multi_info_read(run->multi, &left));) {
        char *transfer = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        if (!conclude(run, (Transfer *)transfer, message->data.result)) return false;
    }
    return true;
}

/* libcurl's own check averages over several seconds, which is too slow for a quick fallback. */
static bool end_stalls(Run *run, double now) {
    for (size_t i = 0; i < run->transfer_count; i++) {
        Transfer *transfer = &run->transfers[i];
        bool has_stalled = transfer->state == TRANSFER_RUNNING && transfer->deadline < now;
        if (has_stalled && !conclude(run, transfer, CURLE_OPERATION_TIMEDOUT)) return false;
    }
    return true;
}

static bool run_to_the_end(Run *run, Error *err) {
    while (run->finished < run->batch->count) {
        double before = os_seconds(); /* Time spent in callbacks is not the server's silence. */

        if (!send_requests(run, err) || !exchange_bytes(run, err) || !collect_answers(run) ||
            !end_stalls(run, before))
            return false;
    }
    return true;
}

static bool wake(HttpClient *client, Error *err) {
    if (client->multi) return true;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(err, "libcurl cannot start; check how it is installed");

    client->multi = curl_multi_init();
    if (!client->multi) {
        curl_global_cleanup();
        return fail_as(err, ERROR_NO_ROOM, "no memory is left to ask the Hub");
    }

    /* One set for the Hub, and one for the store it redirects to. */
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, 2L * PARALLEL_MAX);
    return true;
}

bool http_run(HttpClient *client, const HttpBatch *batch, Error *err) {
    if (batch->count == 0) return true;
    if (!wake(client, err)) return false;

    Run run = {.multi = client->multi, .batch = batch};
    run.transfer_count = min_size(batch->count, PARALLEL_MAX);
    run.transfers = malloc(run.transfer_count * sizeof *run.transfers);
    if (!run.transfers) return fail_as(err, ERROR_NO_ROOM, "no memory is left to ask the Hub");

    for (size_t i = 0; i < run.transfer_count; i++)
        run.transfers[i] = (Transfer){.settings = client->settings, .batch = batch, .err = err};

    bool done = run_to_the_end(&run, err);

    for (size_t i = 0; i < run.transfer_count; i++) {
        Transfer *transfer = &run.transfers[i];
        if (transfer->state == TRANSFER_RUNNING)
            curl_multi_remove_handle(run.multi, transfer->easy);
        transfer_free(transfer);
    }
    free(run.transfers);
    return done;
}

void http_rest(HttpClient *client) {
    if (!client->multi) return;

    curl_multi_cleanup(client->multi);
    curl_global_cleanup();
    client->multi = NULL;
}
