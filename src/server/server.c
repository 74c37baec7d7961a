#include "server/server.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os.h"
#include "server/http.h"
#include "server/port.h"

#define HTTP_STACK_BYTES (256 * KIB)
#define DRAIN_POLL_MICROSECONDS 5000

struct Server {
    Port port;
    Tls tls;
    Waker waker;
    Site site;
    Queue queue;
    Http http;
    Service service;

    /* The HTTP thread reads the plan without a lock, so it puts a new one in place itself. */
    pthread_mutex_t plan_lock;
    pthread_cond_t plan_taken;
    const Plan *next_plan;
    Text next_plan_json;

    pthread_t thread;
    atomic_bool is_drained;
    atomic_bool is_stopping;
};

static void take_next_plan(Server *server) {
    pthread_mutex_lock(&server->plan_lock);
    if (server->next_plan) {
        server->service.plan = server->next_plan;
        server->service.plan_json = server->next_plan_json;
        server->site.plan_edition++;
        server->next_plan = NULL;
        pthread_cond_broadcast(&server->plan_taken);
    }
    pthread_mutex_unlock(&server->plan_lock);
}

static void *run_http(void *argument) {
    Server *server = argument;

    while (!atomic_load(&server->is_stopping)) {
        if (atomic_load(&server->site.is_draining) && !http_is_busy(&server->http))
            atomic_store(&server->is_drained, true);
        http_turn(&server->http);
        take_next_plan(server);
    }

    http_close(&server->http);
    return NULL;
}

static bool start_http(Server *server, const ServerOptions *options, Error *err) {
    const char *scheme = server->tls.key.data ? "https" : "http";
    if (!port_open(&server->port, options->host, options->port, scheme, err)) return false;

    /* A key keeps such pages out as well, and leaves a proxy free to pass on any name. */
    server->site.origins.checks_host = server->port.is_loopback && !options->api_key;

    if (!http_open(&server->http, server->port.socket, &server->tls, &server->site, &server->queue,
                   &server->waker, err)) {
        close(server->port.socket);
        return false;
    }

    if (os_thread_start(&server->thread, HTTP_STACK_BYTES, run_http, server, err)) return true;
    http_close(&server->http);
    return false;
}

static bool start_threads(Server *server, const ServerOptions *options, Error *err) {
    /* Else the first Date header reads the time zone, just as a loading template does. */
    tzset();

    if (!waker_open(&server->waker, err)) return false;

    if (queue_start(&server->queue, &server->waker, err)) {
        if (start_http(server, options, err)) return true;
        queue_stop(&server->queue);
    }
    waker_close(&server->waker);
    return false;
}

Server *server_start(const ServerOptions *options, Error *err) {
    if (options->api_key && options->api_key[0] == '\0') {
        error_set(err, ERROR_USAGE,
                  "the API key is empty; give --api-key a value, or leave it out");
        return NULL;
    }

    if (!origins_check(options->allowed_origins, err)) return NULL;

    Server *server = calloc(1, sizeof *server);
    CHECK(server);
    server->plan_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    server->plan_taken = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    site_open(&server->site, options);

    if (!tls_load(&server->tls, options->certificate_path, options->key_path, err) ||
        !start_threads(server, options, err)) {
        tls_free(&server->tls);
        free(server);
        return NULL;
    }

    if (!server->port.is_loopback && !options->api_key && !options->models_have_keys)
        log_warning("anyone who can reach %s can use this server; pass --api-key", options->host);
    return server;
}

const char *server_url(const Server *server) {
    return server->port.url;
}

void server_report_progress(void *server, const char *label, uint64_t done, uint64_t total) {
    site_report_progress(&((Server *)server)->site, label, done, total);
}

void server_offer(Server *server, const Offer *offer) {
    catalog_add(&server->site.catalog, offer);
}

void server_ready(Server *server, const Service *service) {
    /* No job is admitted until the site is ready, so the HTTP thread is not using the pools. */
    server->service = *service;
    queue_serve(&server->queue, &server->service, &server->site.catalog);
    site_ready(&server->site, &server->service);
}

void server_report_waiting(Server *server, const char *reason) {
    site_report_waiting(&server->site, reason);
}

void server_replace_plan(Server *server, const Plan *plan, Text plan_json) {
    pthread_mutex_lock(&server->plan_lock);
    server->next_plan = plan;
    server->next_plan_json = plan_json;
    waker_wake(&server->waker);

    while (server->next_plan) pthread_cond_wait(&server->plan_taken, &server->plan_lock);
    pthread_mutex_unlock(&server->plan_lock);
}

void server_drain(Server *server, uint32_t seconds) {
    atomic_store(&server->site.is_draining, true);
    waker_wake(&server->waker);

    double deadline = os_seconds() + seconds;
    while (!atomic_load(&server->is_drained) && os_seconds() < deadline)
        usleep(DRAIN_POLL_MICROSECONDS);
}

void server_stop(Server *server) {
    atomic_store(&server->is_stopping, true);
    waker_wake(&server->waker);
    pthread_join(server->thread, NULL);

    queue_stop(&server->queue);
    waker_close(&server->waker);
    tls_free(&server->tls);
    free(server);
}
