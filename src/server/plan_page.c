#include "server/plan_page.h"

#include <microhttpd.h>
#include <stdlib.h>

typedef struct PlanReader {
    const Site *site;
    Text json;
    uint64_t edition;
} PlanReader;

static ssize_t read_plan(void *context, uint64_t position, char *out, size_t capacity) {
    const PlanReader *reader = context;
    if (reader->edition != reader->site->plan_edition) return MHD_CONTENT_READER_END_WITH_ERROR;

    Text rest = text_after(reader->json, position);
    size_t length = min_size(rest.length, capacity);
    memcpy(out, rest.data, length);
    return (ssize_t)length;
}

Resource plan_page_respond(const ResourceRequest *request) {
    Text json = request->queue->service->plan_json;

    /* Like libmicrohttpd's own record of an answer, this is in the runtime allowance. */
    PlanReader *reader = malloc(sizeof *reader);
    if (!reader) return (Resource){0};
    *reader = (PlanReader){request->site, json, request->site->plan_edition};

    struct MHD_Response *response =
        MHD_create_response_from_callback(json.length, 4 * KIB, read_plan, reader, free);
    if (!response) free(reader);
    return (Resource){response, "application/json"};
}
