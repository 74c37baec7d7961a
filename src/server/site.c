#include "server/site.h"

#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "server/anthropic/anthropic.h"
#include "server/metrics/metrics.h"
#include "server/openai/openai.h"
#include "server/page/page.h"
#include "server/plan_page.h"
#include "server/responses/responses.h"
#include "server/tokens/tokens.h"

void site_open(Site *site, const ServerOptions *options) {
    *site = (Site){
        .api_key = options->api_key,
        .origins = {.allowed = options->allowed_origins, .own_name = options->host},
        .idle_seconds = options->idle_seconds,
        .started_at = time(NULL),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .load.label = "starting",
    };
}

void site_report_progress(Site *site, const char *label, uint64_t done, uint64_t total) {
    pthread_mutex_lock(&site->lock);
    snprintf(site->load.label, sizeof site->load.label, "%s", label);
    site->load.done = done;
    site->load.total = total;
    site->load.is_waiting = false;
    pthread_mutex_unlock(&site->lock);
}

void site_report_waiting(Site *site, const char *reason) {
    pthread_mutex_lock(&site->lock);
    site->load.is_waiting = true;
    error_set(&site->load.reason, ERROR_FAILED, "%s", reason);
    pthread_mutex_unlock(&site->lock);
}

void site_ready(Site *site, const Service *service) {
    pthread_mutex_lock(&site->lock);
    site->load.service = service;
    pthread_mutex_unlock(&site->lock);
}

static LoadState load_state(Site *site) {
    pthread_mutex_lock(&site->lock);
    LoadState load = site->load;
    pthread_mutex_unlock(&site->lock);
    return load;
}

void page_refuse(Page *page, const Refusal *refusal) {
    page->status = refusal->status;
    page->dialect->write_error(&page->json, refusal);
}

static bool check_all_available(const Catalog *catalog, Error *err) {
    for (uint32_t i = 0; i < catalog->count; i++)
        if (!engine_check_available(catalog->offers[i].model->engine, err)) return false;
    return true;
}

static void write_health(Site *site, const char *rest_of_path, Page *page) {
    (void)rest_of_path;
    LoadState load = load_state(site);
    bool has_reason =
        load.service ? !check_all_available(&site->catalog, &load.reason) : load.is_waiting;

    const char *status = load.service ? "ok" : "loading";
    if (has_reason) status = load.service ? "unavailable" : "waiting";
    if (atomic_load(&site->is_draining)) status = "stopping";
    if (strcmp(status, "ok") != 0) page->status = HTTP_SERVICE_UNAVAILABLE;

    JsonWriter *json = &page->json;
    json_begin_object(json, NULL);
    json_put_string(json, "status", status);

    if (has_reason) {
        json_put_string(json, "reason", load.reason.message);
    } else if (!load.service) {
        json_put_string(json, "stage", load.label);
        json_put_size(json, "done_bytes", load.done);
        json_put_size(json, "total_bytes", load.total);
    }
    json_end_object(json);
}

static void write_model_list(const Site *site, Page *page) {
    const ServedModel *first = NULL;
    const ServedModel *last = NULL;
    json_begin_object(&page->json, NULL);
    json_begin_array(&page->json, "data");

    for (uint32_t i = 0; i < site->catalog.count; i++) {
        if (!offer_set_has(page->allowed, i)) continue;

        last = site->catalog.offers[i].model;
        if (!first) first = last;
        page->dialect->write_model(&page->json, last, site->started_at);
    }

    json_end_array(&page->json);
    page->dialect->describe_list(&page->json, first, last);
    json_end_object(&page->json);
}

/* The list, or the one model that the path names. */
static void write_models(Site *site, const char *name, Page *page) {
    uint32_t index;
    Refusal refusal;

    if (name[0] == '\0')
        write_model_list(site, page);
    else if (catalog_find(&site->catalog, page->allowed, text_of(name), &index, &refusal))
        page->dialect->write_model(&page->json, site->catalog.offers[index].model,
                                   site->started_at);
    else
        page_refuse(page, &refusal);
}

static const Route routes[] = {
    {"/v1/chat/completions", .api = &openai_chat_api},
    {"/v1/completions", .api = &openai_completions_api},
    {"/v1/responses", .api = &responses_api},
    {"/v1/messages", .api = &anthropic_messages_api},
    {"/v1/messages/count_tokens", .api = &anthropic_count_tokens_api},
    {"/v1/embeddings", .api = &openai_embeddings_api},
    {"/v1/models", .write_page = write_models},
    {"/v1/models/", .write_page = write_models},
    {"/tokenize", .api = &tokenize_api},
    {"/detokenize", .api = &detokenize_api},
    {"/health", .write_page = write_health, .is_probe = true},
    {"/plan", .respond = plan_page_respond, .is_polled = true},
    {"/metrics", .respond = metrics_respond, .is_polled = true},
};

static const Route web_page = {"/", .respond = page_respond, .is_probe = true};

static const Route *find_route(Text path) {
    if (page_has_file(path.data)) return &web_page;

    for (size_t i = 0; i < COUNT(routes); i++) {
        Text start = text_of(routes[i].path);
        bool takes_more = start.data[start.length - 1] == '/';
        if (takes_more ? text_starts_with(path, start) : text_equals(path, start))
            return &routes[i];
    }
    return NULL;
}

const char *route_methods(const Route *route) {
    return route->api ? "POST" : "GET, HEAD";
}

static bool takes_method(const Route *route, Text method) {
    if (route->api) return text_is(method, "POST");
    return text_is(method, "GET") || text_is(method, "HEAD");
}

/* Takes a time that depends on the length of `given` alone. */
static bool is_key(Text key, const char *given) {
    if (!given) return false;

    size_t length = strlen(given);
    volatile size_t difference = length ^ key.length;
    for (size_t i = 0; i < length; i++)
        difference |= (uint8_t)(given[i] ^ key.data[i % (key.length + 1)]);
    return difference == 0;
}

static const char *bearer_token(const char *authorization) {
    Text scheme = text_of("Bearer ");
    if (!authorization || strncasecmp(authorization, scheme.data, scheme.length) != 0) return NULL;

    const char *token = authorization + scheme.length;
    return token + strspn(token, " ");
}

static bool has_key(const Visit *visit, const char *api_key) {
    if (!api_key) return true;

    /* HTTP drops blanks around a header's value, such as the line end that a key's file left. */
    Text key = text_trim_blanks(text_of(api_key));
    if (key.length == 0) return false;

    return is_key(key, bearer_token(visit->authorization)) || is_key(key, visit->x_api_key);
}

static OfferSet offers_opened(const Site *site, const Visit *visit) {
    OfferSet opened = 0;

    for (uint32_t i = 0; i < site->catalog.count; i++) {
        const char *own_key = site->catalog.offers[i].api_key;
        opened |= (OfferSet)has_key(visit, own_key ? own_key : site->api_key) << i;
    }
    return opened;
}

static bool refuse_path(const Visit *visit, Refusal *refusal) {
    char storage[512];
    Buffer known = buffer_over(storage, sizeof storage);

    for (size_t i = 0; i < COUNT(routes); i++) {
        const char *path = routes[i].path;
        if (path[strlen(path) - 1] != '/') buffer_format(&known, "%s%s", i > 0 ? ", " : "", path);
    }
    return refuse(refusal, HTTP_NOT_FOUND, "not_found", "there is no route %.200s; use one of %s",
                  visit->path, known.data);
}

static bool refuse_as_unready(const LoadState *load, Refusal *refusal) {
    if (load->is_waiting)
        return refuse(refusal, HTTP_SERVICE_UNAVAILABLE, CODE_UNAVAILABLE, "%s",
                      load->reason.message);

    return refuse(refusal, HTTP_SERVICE_UNAVAILABLE, "model_loading",
                  "the model is still loading; try again when /health answers 200");
}

static bool admit_to_route(Site *site, const Visit *visit, Admission *admission, Refusal *refusal) {
    const Route *found = admission->route;
    bool is_probe = found && found->is_probe;
    LoadState load = load_state(site);
    bool is_ready = load.service != NULL;
    if (is_ready) admission->allowed = offers_opened(site, visit);

    bool is_known = is_ready ? admission->allowed != 0 : has_key(visit, site->api_key);
    if (!is_probe && !is_known)
        return refuse(refusal, HTTP_UNAUTHORIZED, "invalid_api_key",
                      "the API key is missing or wrong; send the server's --api-key as "
                      "'Authorization: Bearer KEY' or 'x-api-key: KEY'");

    if (!found) return refuse_path(visit, refusal);

    if (!takes_method(found, text_of(visit->method)))
        return refuse(refusal, HTTP_METHOD_NOT_ALLOWED, "method_not_allowed",
                      "%s does not take %.20s; use %s", found->path, visit->method,
                      route_methods(found));

    if (!is_probe && !is_ready) return refuse_as_unready(&load, refusal);
    return is_probe || !atomic_load(&site->is_draining) || refuse_as_stopping(refusal);
}

bool site_admit(Site *site, const Visit *visit, Admission *admission, Refusal *refusal) {
    Text path = text_of(visit->path);
    bool is_anthropic = visit->anthropic_version || text_starts_with(path, text_of("/v1/messages"));
    *admission = (Admission){
        .route = find_route(path),
        .dialect = is_anthropic ? &anthropic_dialect : &openai_dialect,
    };

    if (!origins_admit(&site->origins, visit->origin, visit->host, refusal)) return false;
    admission->is_from_page = visit->origin != NULL;

    /* It carries no key. */
    admission->is_preflight = visit->origin && strcmp(visit->method, "OPTIONS") == 0;
    return admission->is_preflight || admit_to_route(site, visit, admission, refusal);
}
