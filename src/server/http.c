#include "server/http.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/select.h>

#include "base/os.h"

/* Holds a request's headers. Times CONNECTIONS_MAX, it is most of what the server keeps outside
 * the plan's request memory. */
#define CONNECTION_POOL_BYTES (24 * KIB)

/* How far a client may fall behind a fair rate while others wait for what it holds. */
#define SLOW_UPLOAD_SECONDS 3.0
#define SLOW_READER_SECONDS 5.0
#define SLOW_CONNECTION_SECONDS 3.0

#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

#define CLOSING_SECONDS 2.0

/* The longest sleep while there is something that only looking will show. */
#define TICK_MILLISECONDS 100

/* Likewise, while a stream may come to need a keep-alive. */
#define QUIET_MILLISECONDS 1000

/* Left for the rest of the program. */
#define OTHER_FILES 64

_Static_assert(CONNECTIONS_MAX + OTHER_FILES <= FD_SETSIZE, "select must reach every socket");

static void on_connection(void *context, struct MHD_Connection *handle, void **slot,
                          enum MHD_ConnectionNotificationCode code) {
    Http *http = context;

    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        Connection *closed = *slot;
        closed->state = CONNECTION_UNUSED;
        http->connection_count--;
        return;
    }

    CHECK(http->connection_count < CONNECTIONS_MAX);
    Connection *connection = http->connections;
    while (connection->state != CONNECTION_UNUSED) connection++;

    *connection = (Connection){
        .state = CONNECTION_IDLE,
        .handle = handle,
        .socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        .site = http->site,
        .queue = http->queue,
        .kept_up_until = os_seconds(),
    };
    *slot = connection;
    http->connection_count++;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *length, void **slot) {
    (void)context;
    (void)version;
    Connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (connection->is_dropped) return MHD_NO;

    bool stays_open;
    if (!*slot) {
        *slot = connection;
        stays_open = connection_take_head(connection, method, path);
    } else if (*length > 0) {
        stays_open = connection_take_body(connection, data, length);
    } else {
        stays_open = connection_answer(connection, path);
    }
    return stays_open ? MHD_YES : MHD_NO;
}

static void on_request_end(void *context, struct MHD_Connection *handle, void **slot,
                           enum MHD_RequestTerminationCode code) {
    (void)context;
    (void)handle;
    if (*slot) connection_end_exchange(*slot, code == MHD_REQUEST_TERMINATED_COMPLETED_OK);
}

/* macOS starts a program with 256 files, and lets it ask for more. */
static uint32_t allow_connections(void) {
    const rlim_t wanted = CONNECTIONS_MAX + OTHER_FILES;
    struct rlimit files;
    CHECK(getrlimit(RLIMIT_NOFILE, &files) == 0);

    struct rlimit raised = {min_size(wanted, files.rlim_max), files.rlim_max};
    if (files.rlim_cur < wanted && setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;

    size_t spare = sub_sat(min_size(wanted, files.rlim_cur), OTHER_FILES);
    return (uint32_t)max_size(spare, 1);
}

bool http_open(Http *http, int socket, const Tls *tls, Site *site, Queue *queue, Waker *waker,
               Error *err) {
    http->listening = socket;
    http->connection_limit = allow_connections();
    http->site = site;
    http->queue = queue;
    http->waker = waker;

    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, socket, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_POOL_BYTES, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, site->idle_seconds, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, http},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_request_end, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    struct MHD_OptionItem tls_options[] = {
        {tls->key.data ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, (void *)tls->key.data},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)tls->certificate.data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL},
    };

    unsigned flags = MHD_ALLOW_SUSPEND_RESUME | (tls->key.data ? MHD_USE_TLS : 0);
    http->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, NULL, MHD_OPTION_ARRAY,
                                    options, MHD_OPTION_ARRAY, tls_options, MHD_OPTION_END);

    if (http->daemon) return true;
    if (tls->key.data)
        return fail(err, "the certificate and key could not be used; --ssl-certfile and "
                         "--ssl-keyfile must be a matching pair in PEM, with no password");
    return fail(err, "libmicrohttpd could not start; check the limits on memory and open files");
}

/* What somebody is waiting for. A slow client is left alone until it holds one of these. */
typedef struct Shortage {
    bool of_body_room;
    bool of_reply_room;
    bool of_connections;
} Shortage;

static Shortage find_shortage(const Http *http) {
    const Queue *queue = http->queue;
    bool is_full = queue->count == JOBS_MAX;

    return (Shortage){
        .of_body_room = is_full || queue_has_job_in(queue, JOB_NEEDS_BODY_ROOM),
        .of_reply_room = is_full || queue_has_job_in(queue, JOB_NEEDS_REPLY_ROOM),
        .of_connections = http->connection_count >= http->connection_limit,
    };
}

/* Returns whether it did. Only a connection that is waiting for its client can be slow. */
static bool evict_if_slow(Connection *connection, Shortage shortage, double now) {
    if (connection->is_suspended || connection->is_dropped) return false;
    double lag = now - connection->kept_up_until;

    if (!connection->exchange.job) {
        if (!shortage.of_connections || lag < SLOW_CONNECTION_SECONDS) return false;
        connection_drop(connection);
    } else if (connection->state == CONNECTION_SENDING) {
        if (!shortage.of_reply_room || lag < SLOW_READER_SECONDS) return false;
        connection_drop(connection);
    } else {
        if (!shortage.of_body_room || lag < SLOW_UPLOAD_SECONDS) return false;
        (void)refuse(&connection->exchange.refusal, HTTP_REQUEST_TIMEOUT, "slow_upload",
                     "the body came too slowly while other requests were waiting; send it again");
        connection_refuse(connection);
    }
    return true;
}

static bool refuse_if_unanswered(Connection *connection) {
    if (!connection->exchange.job || connection->state == CONNECTION_SENDING) return false;

    /* One that has finished is about to be answered. */
    const Job *job = connection->exchange.job;
    if (job->state == JOB_RUNNING && reply_is_released(job->reply)) return false;

    (void)refuse_as_stopping(&connection->exchange.refusal);
    connection_refuse(connection);
    return true;
}

/* Returns whether that gave libmicrohttpd or the queue something to do. */
static bool tend_connections(Http *http, Shortage shortage) {
    double now = os_seconds();
    bool has_changed = false;

    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        Connection *connection = &http->connections[i];
        if (connection->state == CONNECTION_UNUSED) continue;

        if (http->is_closing) has_changed |= refuse_if_unanswered(connection);
        connection_keep_alive(connection, now);
        has_changed |= connection_wake(connection) || evict_if_slow(connection, shortage, now);
    }
    return has_changed;
}

typedef struct Watch {
    fd_set readable;
    fd_set writable;
    fd_set failed;
    int highest;
    MHD_UNSIGNED_LONG_LONG milliseconds;
} Watch;

static void watch_readable(Watch *watch, int descriptor) {
    FD_SET(descriptor, &watch->readable);
    if (descriptor > watch->highest) watch->highest = descriptor;
}

static void watch_at_most(Watch *watch, unsigned milliseconds) {
    if (watch->milliseconds > milliseconds) watch->milliseconds = milliseconds;
}

/* libmicrohttpd does not look at a suspended connection, so we watch for its client leaving. */
static void watch_suspended(const Http *http, Watch *watch) {
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        const Connection *connection = &http->connections[i];
        if (!connection->is_suspended) continue;

        if (connection_is_waiting_stream(connection)) watch_at_most(watch, QUIET_MILLISECONDS);
        if (connection->has_unread_input)
            watch_at_most(watch, TICK_MILLISECONDS);
        else
            watch_readable(watch, connection->socket);
    }
}

static void drop_those_who_left(Http *http, const Watch *watch) {
    double now = os_seconds();
    bool is_tick = now - http->ticked_at >= TICK_MILLISECONDS / 1000.0;
    if (is_tick) http->ticked_at = now;

    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        Connection *connection = &http->connections[i];
        if (!connection->is_suspended) continue;

        bool may_have_left =
            connection->has_unread_input ? is_tick : FD_ISSET(connection->socket, &watch->readable);
        if (!may_have_left) continue;

        if (os_socket_peer_left(connection->socket))
            connection_drop(connection);
        else
            connection->has_unread_input = true;
    }
}

static void sleep_on(Watch *watch) {
    struct timeval limit = {
        .tv_sec = (time_t)(watch->milliseconds / 1000),
        .tv_usec = (suseconds_t)(watch->milliseconds % 1000 * 1000),
    };

    fd_set *sets[] = {&watch->readable, &watch->writable, &watch->failed};
    if (select(watch->highest + 1, sets[0], sets[1], sets[2], &limit) >= 0) return;

    CHECK(errno == EINTR || errno == ENOMEM);
    for (size_t i = 0; i < COUNT(sets); i++) FD_ZERO(sets[i]);
}

void http_turn(Http *http) {
    queue_advance(http->queue);
    Shortage shortage = find_shortage(http);
    bool has_changed = tend_connections(http, shortage);

    Watch watch = {.milliseconds = http->site->idle_seconds * 1000ULL};
    MHD_get_fdset(http->daemon, &watch.readable, &watch.writable, &watch.failed, &watch.highest);
    MHD_get_timeout(http->daemon, &watch.milliseconds);
    watch_readable(&watch, http->waker->read_end);
    watch_suspended(http, &watch);

    /* libmicrohttpd would accept a newcomer and close it; in the backlog it soon gets an answer. */
    if (shortage.of_connections) FD_CLR(http->listening, &watch.readable);

    bool is_short = shortage.of_body_room || shortage.of_reply_room || shortage.of_connections;
    if (is_short || http->is_closing) watch_at_most(&watch, TICK_MILLISECONDS);
    if (has_changed) watch_at_most(&watch, 0);

    sleep_on(&watch);

    if (FD_ISSET(http->waker->read_end, &watch.readable)) waker_clear(http->waker);
    drop_those_who_left(http, &watch);
    MHD_run_from_select(http->daemon, &watch.readable, &watch.writable, &watch.failed);
}

bool http_is_busy(const Http *http) {
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        if (http->connections[i].exchange.job) return true;
    return false;
}

static bool has_exchanges(const Http *http) {
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        if (http->connections[i].state > CONNECTION_IDLE) return true;
    return false;
}

static void drop_all(Http *http) {
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        if (http->connections[i].state != CONNECTION_UNUSED) connection_drop(&http->connections[i]);
}

void http_close(Http *http) {
    http->is_closing = true;

    double deadline = os_seconds() + CLOSING_SECONDS;
    while (has_exchanges(http) && os_seconds() < deadline) http_turn(http);

    /* A job outlasts its connection while the intake thread or the engine has it. */
    drop_all(http);
    queue_advance(http->queue);
    while (http->queue->count > 0) {
        http_turn(http);
        drop_all(http);
        queue_advance(http->queue);
    }
    MHD_stop_daemon(http->daemon);
}
