#include "server/connection.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/os.h"
#include "server/sse.h"

/* A client that is cut off in mid-upload sees a reset and not the refusal, so a refused body is
 * read and thrown away, up to this size. */
#define DISCARDED_BYTES_MAX (64 * MIB)

#define FAIR_BYTES_PER_SECOND (64.0 * KIB)
#define KEEP_ALIVE_SECONDS 5.0
#define RETRY_AFTER_SECONDS "1"

/* The longest is the list of models. */
#define PAGE_BYTES_MAX (OFFERS_MAX * (6 * (size_t)MODEL_NAME_BYTES_MAX + 256))

/* libmicrohttpd allocates this for an answer, and uses it only for clients of HTTP/1.0. */
#define ANSWER_BLOCK_BYTES KIB

static void credit(Connection *connection, size_t bytes) {
    double earned = connection->kept_up_until + (double)bytes / FAIR_BYTES_PER_SECOND;
    connection->kept_up_until = fmin(earned, os_seconds());
}

static void enter(Connection *connection, ConnectionState state) {
    connection->state = state;
    connection->kept_up_until = os_seconds();
}

static void suspend(Connection *connection) {
    connection->is_suspended = true;
    MHD_suspend_connection(connection->handle);
}

static void resume(Connection *connection) {
    if (!connection->is_suspended) return;

    connection->is_suspended = false;
    connection->has_unread_input = false;
    connection->kept_up_until = os_seconds();
    MHD_resume_connection(connection->handle);
}

static void leave_job(Connection *connection) {
    Exchange *exchange = &connection->exchange;
    Job *job = exchange->job;
    if (!job) return;

    if (job->state == JOB_RUNNING) {
        exchange->totals = reply_totals(job->reply);
        exchange->model_name = connection->site->catalog.offers[job->offer].model->name;
    }
    job_leave(job);
    exchange->job = NULL;
}

void connection_refuse(Connection *connection) {
    CHECK(connection->state != CONNECTION_SENDING);
    connection->exchange.is_refused = true;
    leave_job(connection);
    resume(connection);
}

void connection_drop(Connection *connection) {
    connection->is_dropped = true;
    leave_job(connection);
    resume(connection);
    (void)shutdown(connection->socket, SHUT_RDWR);
}

static const char *header(const Connection *connection, const char *name) {
    return MHD_lookup_connection_value(connection->handle, MHD_HEADER_KIND, name);
}

static void copy_header(const Connection *connection, const char *from, const char *to,
                        struct MHD_Response *response) {
    const char *value = header(connection, from);
    if (value) MHD_add_response_header(response, to, value);
}

static void share_with_page(const Connection *connection, struct MHD_Response *response) {
    copy_header(connection, "Origin", "Access-Control-Allow-Origin", response);
    MHD_add_response_header(response, "Access-Control-Expose-Headers", "Retry-After");
    MHD_add_response_header(response, "Vary", "Origin");
    if (!connection->exchange.admission.is_preflight) return;

    copy_header(connection, "Access-Control-Request-Headers", "Access-Control-Allow-Headers",
                response);
    MHD_add_response_header(response, "Access-Control-Allow-Methods", "GET, HEAD, POST");
    MHD_add_response_header(response, "Access-Control-Max-Age", "600");
}

static bool send_response(Connection *connection, HttpStatus status, const char *content_type,
                          struct MHD_Response *response) {
    if (!response) return false;
    MHD_add_response_header(response, "Content-Type", content_type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    if (connection->exchange.admission.is_from_page) share_with_page(connection, response);

    if (status == HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow",
                                route_methods(connection->exchange.admission.route));
    if (status == HTTP_TOO_MANY_REQUESTS || status == HTTP_SERVICE_UNAVAILABLE)
        MHD_add_response_header(response, "Retry-After", RETRY_AFTER_SECONDS);

    /* The connection is needed for telling the next client the same. */
    if (status == HTTP_TOO_MANY_REQUESTS) MHD_add_response_header(response, "Connection", "close");

    enter(connection, CONNECTION_SENDING);
    connection->exchange.status = status;

    bool is_queued = MHD_queue_response(connection->handle, status, response) == MHD_YES;
    MHD_destroy_response(response);
    return is_queued;
}

static bool send_resource(Connection *connection, const char *path) {
    const Exchange *exchange = &connection->exchange;
    ResourceRequest request = {path, connection->site, connection->queue,
                               exchange->admission.allowed};

    Resource resource = exchange->admission.route->respond(&request);
    return send_response(connection, HTTP_OK, resource.content_type, resource.response);
}

/* The route's page, or the refusal. */
static bool send_page(Connection *connection, const char *path) {
    const Exchange *exchange = &connection->exchange;
    const Admission *admission = &exchange->admission;
    if (!exchange->is_refused && !admission->is_preflight && admission->route->respond)
        return send_resource(connection, path);

    char storage[PAGE_BYTES_MAX];
    Buffer buffer = buffer_over(storage, sizeof storage);
    Page page = {.dialect = admission->dialect,
                 .allowed = admission->allowed,
                 .status = HTTP_OK,
                 .json.out = &buffer};

    if (exchange->is_refused)
        page_refuse(&page, &exchange->refusal);
    else if (admission->is_preflight)
        page.status = HTTP_NO_CONTENT;
    else
        admission->route->write_page(connection->site, path + strlen(admission->route->path),
                                     &page);
    CHECK(!buffer.overflowed);

    struct MHD_Response *response =
        MHD_create_response_from_buffer(buffer.length, buffer.data, MHD_RESPMEM_MUST_COPY);
    return send_response(connection, page.status, "application/json", response);
}

static WriteStatus read_job(Exchange *exchange, char *out, size_t capacity, size_t *length) {
    const Job *job = exchange->job;
    *length = min_size(exchange->owed.length, capacity);

    if (*length > 0) {
        memcpy(out, exchange->owed.data, *length);
        exchange->owed = text_after(exchange->owed, *length);
        return WRITE_MORE;
    }
    return job->state == JOB_RUNNING ? reply_read(job->reply, out, capacity, length) : WRITE_WAIT;
}

static ssize_t read_reply(void *context, uint64_t position, char *out, size_t capacity) {
    (void)position;
    Connection *connection = context;
    Exchange *exchange = &connection->exchange;
    if (connection->is_dropped || exchange->job->state == JOB_REFUSED)
        return MHD_CONTENT_READER_END_WITH_ERROR;

    size_t length;
    WriteStatus status = read_job(exchange, out, capacity, &length);
    if (status == WRITE_END) return MHD_CONTENT_READER_END_OF_STREAM;
    if (status == WRITE_WAIT) suspend(connection);

    if (length > 0) exchange->wrote_at = os_seconds();

    credit(connection, length);
    return (ssize_t)length;
}

static bool send_reply(Connection *connection) {
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, ANSWER_BLOCK_BYTES, read_reply, connection, NULL);

    const char *type = connection->exchange.job->streams ? "text/event-stream" : "application/json";
    return send_response(connection, HTTP_OK, type, response);
}

/* 0 for a body in chunks. libmicrohttpd has checked the number. */
static size_t declared_length(const Connection *connection) {
    const char *length = header(connection, "Content-Length");
    if (!length || header(connection, "Transfer-Encoding")) return 0;
    return strtoull(length, NULL, 10);
}

static bool refuse_size(Connection *connection) {
    return refuse(&connection->exchange.refusal, HTTP_CONTENT_TOO_LARGE, "body_too_large",
                  "the body is larger than the %s bytes that the plan allows; send less, "
                  "or serve with a larger --max-model-len",
                  count_text(connection->queue->service->memory.body_bytes_max).text);
}

static bool expect_body(Connection *connection) {
    Exchange *exchange = &connection->exchange;

    const char *encoding = header(connection, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return refuse(&exchange->refusal, HTTP_UNSUPPORTED_MEDIA_TYPE, "unsupported_encoding",
                      "Content-Encoding '%.40s' is not supported; send the body uncompressed",
                      encoding);

    size_t limit = connection->queue->service->memory.body_bytes_max;
    size_t declared = declared_length(connection);
    exchange->body_bytes_max = declared > 0 ? declared : limit;
    return declared <= limit || refuse_size(connection);
}

bool connection_take_head(Connection *connection, const char *method, const char *path) {
    Exchange *exchange = &connection->exchange;
    *exchange = (Exchange){.began_at = os_seconds()};
    snprintf(exchange->summary, sizeof exchange->summary, "%.10s %.80s", method, path);
    enter(connection, CONNECTION_RECEIVING);

    Visit visit = {
        .method = method,
        .path = path,
        .authorization = header(connection, "Authorization"),
        .x_api_key = header(connection, "x-api-key"),
        .host = header(connection, "Host"),
        .origin = header(connection, "Origin"),
        .anthropic_version = header(connection, "anthropic-version"),
    };
    Admission *admission = &exchange->admission;
    if (site_admit(connection->site, &visit, admission, &exchange->refusal)) {
        if (!admission->is_preflight) exchange->api = admission->route->api;
        if (!exchange->api || expect_body(connection)) return true;
    }

    connection_refuse(connection);
    if (header(connection, "Expect") || declared_length(connection) > DISCARDED_BYTES_MAX)
        return send_page(connection, path);
    return true;
}

/* Put off until the body's first byte, so that a client that sends none holds nothing. */
static void join_queue(Connection *connection) {
    Exchange *exchange = &connection->exchange;
    exchange->job = queue_admit(connection->queue, exchange->api, exchange->admission.allowed,
                                exchange->body_bytes_max, &exchange->refusal);
    connection->kept_up_until = os_seconds();
    if (exchange->job) return;

    (void)refuse(&exchange->refusal, HTTP_TOO_MANY_REQUESTS, "queue_full",
                 "the server already holds %d requests; try again shortly", JOBS_MAX);
    connection_refuse(connection);
}

bool connection_take_body(Connection *connection, const char *data, size_t *length) {
    Exchange *exchange = &connection->exchange;
    if (!exchange->job && !exchange->is_refused && exchange->api) join_queue(connection);

    if (exchange->job && exchange->job->state == JOB_NEEDS_BODY_ROOM) {
        suspend(connection);
        return true;
    }

    if (!exchange->job) {
        exchange->discarded_bytes += *length;
    } else if (!job_upload(exchange->job, (Text){data, *length})) {
        (void)refuse_size(connection);
        connection_refuse(connection);
    }

    credit(connection, *length);
    *length = 0;
    return exchange->discarded_bytes <= DISCARDED_BYTES_MAX;
}

/* An answer that is not streamed waits for its end, which decides its status. */
static bool can_answer(const Exchange *exchange) {
    const Job *job = exchange->job;
    if (job->state != JOB_RUNNING) return job->state == JOB_REFUSED || exchange->owed.length > 0;
    return job->streams || reply_is_released(job->reply);
}

static void end_upload(Connection *connection) {
    Exchange *exchange = &connection->exchange;
    enter(connection, CONNECTION_RECEIVED);
    exchange->wrote_at = os_seconds();

    if (exchange->job) {
        job_end_upload(exchange->job);
    } else if (!exchange->is_refused && exchange->api) {
        (void)refuse(&exchange->refusal, HTTP_BAD_REQUEST, NULL,
                     "the body is empty; send a JSON object");
        connection_refuse(connection);
    }
}

bool connection_answer(Connection *connection, const char *path) {
    if (connection->state == CONNECTION_RECEIVING) end_upload(connection);

    const Job *job = connection->exchange.job;
    if (!job) return send_page(connection, path);

    if (!can_answer(&connection->exchange)) {
        suspend(connection);
        return true;
    }

    const Request *cancelled = job->state == JOB_RUNNING ? reply_first_cancelled(job->reply) : NULL;
    if (cancelled)
        explain_cancellation(cancelled, &connection->exchange.refusal);
    else if (job->state != JOB_REFUSED)
        return send_reply(connection);

    connection_refuse(connection);
    return send_page(connection, path);
}

static bool wait_is_over(const Connection *connection) {
    const Job *job = connection->exchange.job;
    if (connection->state == CONNECTION_RECEIVING) return job->state == JOB_UPLOADING;

    bool has_reply = connection->state == CONNECTION_SENDING && job->state == JOB_RUNNING;
    return has_reply ? reply_take_news(job->reply) : can_answer(&connection->exchange);
}

bool connection_is_waiting_stream(const Connection *connection) {
    return connection->is_suspended && connection->exchange.job->streams;
}

void connection_keep_alive(Connection *connection, double now) {
    Exchange *exchange = &connection->exchange;
    if (!connection_is_waiting_stream(connection) || now - exchange->wrote_at < KEEP_ALIVE_SECONDS)
        return;

    if (exchange->job->state == JOB_RUNNING)
        reply_ask_keep_alive(exchange->job->reply);
    else
        exchange->owed = text_of(SSE_COMMENT);
}

bool connection_wake(Connection *connection) {
    if (!connection->is_suspended || !wait_is_over(connection)) return false;

    resume(connection);
    return true;
}

static void log_exchange(const Exchange *exchange, bool is_complete) {
    char storage[384];
    Buffer line = buffer_over(storage, sizeof storage);

    buffer_add_string(&line, exchange->summary);
    if (exchange->status) buffer_format(&line, " %d", exchange->status);
    if (exchange->is_refused && exchange->refusal.code)
        buffer_format(&line, " %s", exchange->refusal.code);
    if (!is_complete) buffer_add_string(&line, " disconnected");

    buffer_format(&line, ", %.3f s", os_seconds() - exchange->began_at);
    if (exchange->totals.prompt_tokens > 0)
        buffer_format(&line, ", %zu prompt tokens, %zu generated, by %.100s",
                      exchange->totals.prompt_tokens, exchange->totals.generated_tokens,
                      exchange->model_name);
    log_info("%s", line.data);
}

void connection_end_exchange(Connection *connection, bool is_complete) {
    Exchange *exchange = &connection->exchange;
    leave_job(connection);
    enter(connection, CONNECTION_IDLE);

    /* The web page polls all through a load. */
    const Route *route = exchange->admission.route;
    bool is_routine = exchange->status == HTTP_OK || exchange->status == HTTP_SERVICE_UNAVAILABLE;
    if (!route || !(route->is_probe || (route->is_polled && is_routine)))
        log_exchange(exchange, is_complete);
}
