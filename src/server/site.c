#include "server/site.h"

#include <stdio.h>
#include <strings.h>
#include <time.h>

#include "server/openai/openai.h"
#include "server/tokens/tokens.h"

void site_open(Site *site, const char *api_key) {
    *site = (Site){
        .api_key = api_key,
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
    openai_write_error(&page->json, refusal);
}

static void write_health(Site *site, const char *rest_of_path, Page *page) {
    (void)rest_of_path;
    LoadState load = load_state(site);
    JsonWriter *json = &page->json;

    json_begin_object(json, NULL);
    json_put_string(json, "status", load.service ? "ok" : "loading");
    if (!load.service) {
        page->status = HTTP_SERVICE_UNAVAILABLE;
        json_put_string(json, "stage", load.label);
        json_put_size(json, "done_bytes", load.done);
        json_put_size(json, "total_bytes", load.total);
    }
    json_end_object(json);
}

static void write_plan(Site *site, const char *rest_of_path, Page *page) {
    (void)rest_of_path;
    page->lasting = load_state(site).service->plan_json;
}

/* The list, or the one model that the path names. */
static void write_models(Site *site, const char *name, Page *page) {
    uint32_t index;
    Refusal refusal;

    if (name[0] == '\0')
        openai_write_models(&page->json, &site->catalog, page->allowed, site->started_at);
    else if (catalog_find(&site->catalog, page->allowed, text_of(name), &index, &refusal))
        openai_write_model(&page->json, site->catalog.offers[index].model, site->started_at);
    else
        page_refuse(page, &refusal);
}

static const Route routes[] = {
    {"/v1/chat/completions", .api = &openai_chat_api},
    {"/v1/completions", .api = &openai_completions_api},
    {"/v1/embeddings", .api = &openai_embeddings_api},
    {"/v1/models", .write_page = write_models},
    {"/v1/models/", .write_page = write_models},
    {"/tokenize", .api = &tokenize_api},
    {"/detokenize", .api = &detokenize_api},
    {"/health", .write_page = write_health, .is_probe = true},
    {"/plan", .write_page = write_plan},
};

static const Route *find_route(Text path) {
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

    Text key = text_of(api_key);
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

bool site_admit(Site *site, const Visit *visit, Admission *admission, Refusal *refusal) {
    const Route *found = find_route(text_of(visit->path));
    bool is_probe = found && found->is_probe;
    bool is_ready = load_state(site).service != NULL;
    *admission = (Admission){found, is_ready ? offers_opened(site, visit) : 0};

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

    if (!is_probe && !is_ready)
        return refuse(refusal, HTTP_SERVICE_UNAVAILABLE, "model_loading",
                      "the model is still loading; try again when /health answers 200");
    return true;
}
