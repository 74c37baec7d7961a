#include "checkpoint/hub/transfer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/os.h"

#define REDIRECTS_MAX 10
#define FIRST_PAUSE_SECONDS 0.25
#define PAUSE_SECONDS_MAX 60

/* Reading this much that we do not need is cheaper than a new connection. */
#define SPARE_BYTES (64 * KIB)

bool transfer_begin(Transfer *transfer, size_t index) {
    const HttpBatch *batch = transfer->batch;
    transfer_free(transfer);

    *transfer = (Transfer){
        .settings = transfer->settings,
        .batch = batch,
        .err = transfer->err,
        .state = TRANSFER_WAITING,
        .call.index = index,
        .call.end = HTTP_TO_THE_END,
        .call.size = SIZE_UNKNOWN,
        .call.facts.size = SIZE_UNKNOWN,
        .uses_head = !batch->receive,
        .easy = curl_easy_init(),
    };
    if (!transfer->easy)
        return fail_as(transfer->err, ERROR_NO_ROOM, "no memory is left to ask the Hub");

    return batch->begin(batch->context, &transfer->call, transfer->err);
}

void transfer_free(Transfer *transfer) {
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    free(transfer->redirect);
}

/* Where in the file the reply's body starts. A server without ranges starts again from 0. */
static uint64_t body_start(const Reply *reply) {
    return reply->status == 206 ? reply->range_start : 0;
}

static uint64_t stated_size(const Reply *reply) {
    return reply->status == 206 ? reply->range_total : reply->content_length;
}

static bool check_reply(Transfer *transfer) {
    HttpCall *call = &transfer->call;
    if (body_start(&call->reply) > call->position)
        return fail(transfer->err,
                    "%s sent a range that was not asked for; use another HF_ENDPOINT",
                    transfer->origin.text);

    uint64_t size = stated_size(&call->reply);
    if (call->size == SIZE_UNKNOWN) call->size = size;
    if (size == SIZE_UNKNOWN || size == call->size) return true;

    return fail(transfer->err,
                "%s gave a file's size as %" PRIu64 " bytes and then as %" PRIu64
                "; it may have just changed, so try again",
                transfer->origin.text, call->size, size);
}

static bool deliver(Transfer *transfer, Text bytes) {
    HttpCall *call = &transfer->call;
    if (!check_reply(transfer)) return false;

    uint64_t offset = body_start(&call->reply) + transfer->exchange.body_bytes;
    if (offset + bytes.length > call->size)
        return fail(transfer->err,
                    "%s sent more than the size it gave for a file; try again, or "
                    "use another HF_ENDPOINT",
                    transfer->origin.text);

    Text fresh = text_after(bytes, min_size(call->position - offset, bytes.length));
    if (fresh.length == 0) return true;
    if (!transfer->batch->receive(transfer->batch->context, call, fresh, transfer->err))
        return false;

    call->position += fresh.length;
    return true;
}

static void note_life(Transfer *transfer) {
    transfer->deadline = os_seconds() + transfer->batch->silence_seconds;
}

static size_t on_header(char *data, size_t size, size_t count, void *context) {
    Transfer *transfer = context;
    reply_add_line(&transfer->call.reply, (Text){data, size * count});
    note_life(transfer);
    return size * count;
}

/* Returning 0 makes libcurl hang up. */
static size_t on_body(char *data, size_t size, size_t count, void *context) {
    Transfer *transfer = context;
    const HttpCall *call = &transfer->call;
    Exchange *exchange = &transfer->exchange;
    Text bytes = {data, size * count};

    bool is_wanted = transfer->batch->receive && reply_has_file(&call->reply);
    if (is_wanted) exchange->failed = !deliver(transfer, bytes);

    exchange->body_bytes += bytes.length;
    note_life(transfer);

    bool has_enough = !is_wanted || call->position >= call->end;
    bool more_may_come = exchange->body_bytes != call->reply.content_length;
    exchange->hung_up = has_enough && more_may_come && exchange->body_bytes > SPARE_BYTES;
    return exchange->failed || exchange->hung_up ? 0 : bytes.length;
}

static bool add_header(Transfer *transfer, const char *line) {
    struct curl_slist *headers = curl_slist_append(transfer->headers, line);
    if (!headers) return fail_as(transfer->err, ERROR_NO_ROOM, "no memory is left to ask the Hub");

    transfer->headers = headers;
    return true;
}

static bool set_headers(Transfer *transfer) {
    const HttpCall *call = &transfer->call;
    const char *token = transfer->settings->token;
    char line[sizeof transfer->settings->token + 32];

    curl_slist_free_all(transfer->headers);
    transfer->headers = NULL;

    /* Redirects are followed by hand so that this is the one place that sends the token. */
    if (*token && !call->left_the_hub) {
        snprintf(line, sizeof line, "Authorization: Bearer %s", token);
        if (!add_header(transfer, line)) return false;
    }

    if (call->position > 0 || call->end != HTTP_TO_THE_END) {
        Buffer range = buffer_over(line, sizeof line);
        buffer_format(&range, "Range: bytes=%" PRIu64 "-", call->position);
        if (call->end != HTTP_TO_THE_END) buffer_format(&range, "%" PRIu64, call->end - 1);
        if (!add_header(transfer, line)) return false;
    }

    return add_header(transfer, "Accept-Encoding: identity");
}

static void set_certificates(CURL *easy, const char *path) {
    if (!path) return;

    /* With no folder to search, libcurl parses a bundle once and not for every connection. */
    bool is_folder = folder_exists(path);
    curl_easy_setopt(easy, CURLOPT_CAINFO, is_folder ? NULL : path);
    curl_easy_setopt(easy, CURLOPT_CAPATH, is_folder ? path : NULL);
}

bool transfer_prepare(Transfer *transfer) {
    HttpCall *call = &transfer->call;
    const char *url = transfer->redirect ? transfer->redirect : call->url.text;
    if (!url_origin(url, &transfer->origin))
        return fail(transfer->err, "HF_ENDPOINT and the model's name do not make a web address");

    call->left_the_hub = !origin_equals(&transfer->origin, &transfer->settings->origin);
    if (!set_headers(transfer)) return false;

    reply_clear(&call->reply);
    transfer->exchange = (Exchange){.first_position = call->position};
    transfer->state = TRANSFER_RUNNING;
    note_life(transfer);

    CURL *easy = transfer->easy;
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, transfer->uses_head ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "snug/" SNUG_VERSION);
    curl_easy_setopt(easy, CURLOPT_PIPEWAIT, (long)origin_is_secure(&transfer->origin));
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->exchange.problem);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
#if LIBCURL_VERSION_NUM >= 0x075700
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* Else giving up waits for a slow resolver. */
#endif
    set_certificates(easy, transfer->settings->certificates);
    return true;
}

static bool ask_again(Transfer *transfer, double pause_seconds) {
    transfer->state = TRANSFER_WAITING;
    transfer->deadline = os_seconds() + pause_seconds;
    return true;
}

static bool finish(Transfer *transfer) {
    transfer->state = TRANSFER_IDLE;
    return transfer->batch->finish(transfer->batch->context, &transfer->call, transfer->err);
}

/* Plans another attempt, unless they are used up. */
static bool retry(Transfer *transfer, const char *problem) {
    if (++transfer->failure_count >= transfer->batch->attempts) return false;

    double pause = ldexp(FIRST_PAUSE_SECONDS, (int)transfer->failure_count - 1);
    uint64_t asked = transfer->call.reply.retry_seconds;
    if (asked != SIZE_UNKNOWN) pause = fmax(pause, (double)min_size(asked, PAUSE_SECONDS_MAX));

    if (pause >= 1)
        log_warning("%s: %s; trying again in %.0f s", transfer->origin.text, problem, pause);

    /* Back to the first address, as the signed one it led to may have expired. */
    free(transfer->redirect);
    transfer->redirect = NULL;
    transfer->redirect_count = 0;
    return ask_again(transfer, pause);
}

static bool retry_or_fail(Transfer *transfer, const char *problem) {
    return retry(transfer, problem) ||
           fail(transfer->err,
                "cannot reach %s (%s); check the network, any proxy and HF_ENDPOINT, "
                "and try again",
                transfer->origin.text, problem);
}

static bool after_broken_request(Transfer *transfer, CURLcode result) {
    const char *problem = transfer->exchange.problem;
    if (!*problem) problem = curl_easy_strerror(result);

    if (result != CURLE_PEER_FAILED_VERIFICATION && result != CURLE_SSL_CACERT_BADFILE)
        return retry_or_fail(transfer, problem);

    return fail(transfer->err,
                "cannot verify %s (%s); install ca-certificates, or set "
                "CURL_CA_BUNDLE to the certificates that your network uses",
                transfer->origin.text, problem);
}

static bool follow_redirect(Transfer *transfer, const char *location) {
    Origin next;
    if (!url_origin(location, &next) ||
        (origin_is_secure(&transfer->origin) && !origin_is_secure(&next)))
        return fail(transfer->err, "%s redirects to an unsafe address; use another HF_ENDPOINT",
                    transfer->origin.text);
    if (++transfer->redirect_count > REDIRECTS_MAX)
        return fail(transfer->err, "%s redirects in a loop; check HF_ENDPOINT and any proxy",
                    transfer->origin.text);

    free(transfer->redirect);
    transfer->redirect = strdup(location);
    if (!transfer->redirect)
        return fail_as(transfer->err, ERROR_NO_ROOM, "no memory is left to ask the Hub");
    return ask_again(transfer, 0);
}

static bool after_body(Transfer *transfer) {
    HttpCall *call = &transfer->call;
    const Exchange *exchange = &transfer->exchange;
    if (!check_reply(transfer)) return false;

    bool was_whole_file = call->reply.status == 200 && !exchange->hung_up;
    if (was_whole_file && call->size == SIZE_UNKNOWN) call->size = exchange->body_bytes;

    if (call->position >= min_size(call->end, call->size)) return finish(transfer);
    if (call->position > exchange->first_position) return ask_again(transfer, 0);
    return retry_or_fail(transfer, "the answer ended early");
}

static bool is_passing_trouble(int status) {
    return status == 408 || status == 429 || (status >= 500 && status != 501);
}

static void gather_facts(HttpCall *call) {
    const Reply *reply = &call->reply;
    FileFacts *facts = &call->facts;

    if (reply->commit.text[0]) facts->commit = reply->commit;
    if (reply->linked_etag.text[0]) facts->etag = reply->linked_etag;
    if (reply->linked_size != SIZE_UNKNOWN) facts->size = reply->linked_size;
    if (!reply_has_file(reply)) return;

    /* A store's own etag can look like a checksum and be something else. */
    bool speaks_for_hub = !call->left_the_hub || reply->commit.text[0];
    if (!facts->etag.text[0] && speaks_for_hub) facts->etag = reply->etag;
    if (facts->size == SIZE_UNKNOWN) facts->size = stated_size(reply);
}

static bool after_answer(Transfer *transfer) {
    HttpCall *call = &transfer->call;
    int status = call->reply.status;
    bool wants_body = transfer->batch->receive != NULL;

    gather_facts(call);

    const char *location = NULL;
    curl_easy_getinfo(transfer->easy, CURLINFO_REDIRECT_URL, &location);

    bool knows_enough = !wants_body && call->facts.size != SIZE_UNKNOWN;
    if (location && !knows_enough) return follow_redirect(transfer, location);
    if (location) call->reply.status = 200; /* The store has nothing to add. */

    if (wants_body && reply_has_file(&call->reply)) return after_body(transfer);

    if (status == 416 && call->size == SIZE_UNKNOWN) { /* The file ends right here. */
        call->size = call->position;
        call->reply.status = 206;
    }

    if (transfer->uses_head && (status == 405 || status == 501)) {
        transfer->uses_head = false;
        return ask_again(transfer, 0);
    }

    char problem[32];
    snprintf(problem, sizeof problem, "status %d", status);
    return (is_passing_trouble(status) && retry(transfer, problem)) || finish(transfer);
}

bool transfer_conclude(Transfer *transfer, CURLcode result) {
    const Exchange *exchange = &transfer->exchange;
    const HttpCall *call = &transfer->call;
    if (exchange->failed) return false;

    bool gained = call->position > exchange->first_position;
    if (gained) transfer->failure_count = 0;

    /* A connection that breaks after the last byte we need has done no harm. */
    if (gained && call->position >= min_size(call->end, call->size)) return finish(transfer);

    if (result != CURLE_OK && !exchange->hung_up) return after_broken_request(transfer, result);
    return after_answer(transfer);
}
