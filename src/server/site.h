/* site.h: the routes, who may use them, and the small pages that need no queue. */
#ifndef SNUG_SERVER_SITE_H
#define SNUG_SERVER_SITE_H

#include <pthread.h>
#include <stdatomic.h>

#include "server/dialect.h"
#include "server/origins.h"
#include "server/queue.h"
#include "server/server.h"

typedef struct LoadState {
    const Service *service; /* NULL until ready. */
    char label[128];
    uint64_t done;
    uint64_t total;

    bool is_waiting; /* For something other than its own work. */
    Error reason;
} LoadState;

typedef struct Site {
    const char *api_key; /* NULL for none. */
    Origins origins;
    uint32_t idle_seconds;
    int64_t started_at; /* In seconds since 1970. */
    Catalog catalog;    /* The loader's until the site is ready, and then fixed. */

    pthread_mutex_t lock; /* The loader writes `load` and the HTTP thread reads it. */
    LoadState load;
    atomic_bool is_draining; /* New requests are turned away. */

    uint64_t plan_edition; /* How often the plan was replaced. For the HTTP thread. */
} Site;

void site_open(Site *site, const ServerOptions *options);
void site_report_progress(Site *site, const char *label, uint64_t done, uint64_t total);
void site_report_waiting(Site *site, const char *reason);
void site_ready(Site *site, const Service *service);

/* An answer that is whole at once: what `json` wrote. */
typedef struct Page {
    const Dialect *dialect;
    OfferSet allowed; /* The models that the visitor may see. */
    HttpStatus status;
    JsonWriter json;
} Page;

/* An answer that may be large, and makes its own response. That is NULL if memory ran out. */
typedef struct Resource {
    struct MHD_Response *response;
    const char *content_type;
} Resource;

typedef struct ResourceRequest {
    const char *path;
    const Site *site;
    const Queue *queue;
    OfferSet allowed;
} ResourceRequest;

typedef struct Route {
    const char *path; /* One that ends in "/" also takes whatever follows. */
    bool is_probe;    /* Needs no key, answers while loading and is not logged. */
    bool is_polled;   /* Is not logged when all is well. */

    /* A route is one or the other: a POST, or a GET. */
    const Api *api;
    void (*write_page)(Site *site, const char *rest_of_path, Page *page);
    Resource (*respond)(const ResourceRequest *request); /* In place of `write_page`. */
} Route;

/* The parts of a request's head that decide where it goes. Absent headers are NULL. */
typedef struct Visit {
    const char *method;
    const char *path;
    const char *authorization;
    const char *x_api_key;
    const char *host;
    const char *origin;
    const char *anthropic_version;
} Visit;

typedef struct Admission {
    const Route *route; /* Whenever the path has one, even if the visit is refused. */
    const Dialect *dialect;
    OfferSet allowed;
    bool is_from_page; /* One that is allowed, and may read the answer. */
    bool is_preflight; /* A browser asks what that page may send. */
} Admission;

bool site_admit(Site *site, const Visit *visit, Admission *admission, Refusal *refusal);

/* For an Allow header. */
const char *route_methods(const Route *route);

void page_refuse(Page *page, const Refusal *refusal);

#endif
