/* server.h: the HTTP server. The port opens first, and /health reports the load until it is ready.
 */
#ifndef SNUG_SERVER_SERVER_H
#define SNUG_SERVER_SERVER_H

#include "engine/request_memory.h"
#include "plan/plan.h"
#include "server/catalog.h"

typedef struct Server Server;

typedef struct ServerOptions {
    const char *host;
    uint16_t port;       /* 0 lets the system choose. */
    const char *api_key; /* NULL for none, as are the rest. */
    const char *allowed_origins;
    const char *certificate_path;
    const char *key_path;
    uint32_t idle_seconds; /* After which a silent client is closed. */
    bool models_have_keys; /* All of them, so that none is open without `api_key`. */
} ServerOptions;

/* All of it outlives the server. */
typedef struct Service {
    RequestMemory memory;
    Text plan_json;
    const Plan *plan; /* Its models are offered in order. */
} Service;

Server *server_start(const ServerOptions *options, Error *err);

/* "http://127.0.0.1:8000", with the port that was really bound. */
const char *server_url(const Server *server);

/* A Progress callback, with the server as its context. */
void server_report_progress(void *server, const char *label, uint64_t done, uint64_t total);

/* For each model, before server_ready. What it points to outlives the server. */
void server_offer(Server *server, const Offer *offer);

void server_ready(Server *server, const Service *service);

/* From any thread, before server_ready: /health and refused requests give this reason, which is
 * copied, until the next progress is reported. Afterwards see engine_suspend. */
void server_report_waiting(Server *server, const char *reason);

/* From any thread, between server_ready and server_stop: what /plan, /metrics and the page show,
 * for the same models. Neither is copied. Those that they replace are not read again once this
 * returns. */
void server_replace_plan(Server *server, const Plan *plan, Text plan_json);

/* Turns new requests away, and waits up to this long for the others to be answered. */
void server_drain(Server *server, uint32_t seconds);

/* Stop the engine first, so that every request has been released. */
void server_stop(Server *server);

#endif
