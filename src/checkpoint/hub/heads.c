/* Reads the start of files, by range and into memory, and writes nothing to the cache. */
#include <stdlib.h>

#include "base/json.h"
#include "base/log.h"
#include "checkpoint/hub/repo.h"

/* Holds most headers whole, which saves the round trip that would learn their length. */
#define FIRST_READ_BYTES (64 * KIB)

/* There is no plan yet, so what is read at once must fit in the least one. Past this much, one
 * head goes on, and the other large ones are put off to a later round. */
#define HELD_BYTES_MAX (8 * MIB)

/* So many take long enough to say so. */
#define MANY_FILES 16

#define LISTING_BYTES_MAX (8 * MIB)

typedef struct Arrival {
    FileHead head;
    size_t capacity;
    bool is_put_off;
} Arrival;

typedef struct Reading {
    Repo *repo;
    const HeadReader *reader;
    Arrival *arrivals;
    size_t held_bytes;
    const Arrival *favoured;
} Reading;

static bool append(Arrival *arrival, Text more, Error *err) {
    Text *bytes = &arrival->head.bytes;
    char *data = (char *)bytes->data;
    size_t length = bytes->length + more.length;

    if (length > arrival->capacity) {
        arrival->capacity = length + length / 2;
        data = realloc(data, arrival->capacity);
        if (!data) return fail_as(err, ERROR_NO_ROOM, "no memory is left for the Hub's answer");
    }

    memcpy(data + bytes->length, more.data, more.length);
    *bytes = (Text){data, length};
    return true;
}

static bool begin_head(void *context, HttpCall *call, Error *err) {
    const Reading *reading = context;
    const FileHead *head = &reading->arrivals[call->index].head;

    call->end = max_size(reading->reader->measure(head), FIRST_READ_BYTES);
    return repo_file_url(reading->repo, head->name, &call->url, err);
}

static void let_go(Reading *reading, Arrival *arrival) {
    reading->held_bytes -= arrival->head.bytes.length;
    if (reading->favoured == arrival) reading->favoured = NULL;

    file_free(arrival->head.bytes);
    arrival->head.bytes = (Text){0};
    arrival->capacity = 0;
}

static bool may_grow(Reading *reading, const Arrival *arrival) {
    if (reading->held_bytes <= HELD_BYTES_MAX || arrival->head.bytes.length < FIRST_READ_BYTES)
        return true;

    if (!reading->favoured) reading->favoured = arrival;
    return reading->favoured == arrival;
}

static bool receive_head(void *context, HttpCall *call, Text bytes, Error *err) {
    Reading *reading = context;
    Arrival *arrival = &reading->arrivals[call->index];

    if (arrival->is_put_off || !may_grow(reading, arrival)) {
        let_go(reading, arrival);
        arrival->is_put_off = true;
        call->end = call->position;
        return true;
    }

    if (!append(arrival, bytes, err)) return false;
    reading->held_bytes += bytes.length;

    /* Measuring may walk all that has come, so it waits for what it last asked for. */
    if (arrival->head.bytes.length >= call->end)
        call->end = max_size(call->end, reading->reader->measure(&arrival->head));
    return true;
}

static bool finish_head(void *context, const HttpCall *call, Error *err) {
    Reading *reading = context;
    Arrival *arrival = &reading->arrivals[call->index];
    if (arrival->is_put_off) return true;

    FileHead *head = &arrival->head;
    head->size = call->size;

    bool done = repo_check_answer(reading->repo, head->name, call, &head->exists, err) &&
                source_deliver(&reading->repo->source, reading->reader, head, err);
    let_go(reading, arrival);
    return done;
}

/* Moves those that were put off to the front, and returns their count. */
static size_t next_round(Arrival *arrivals, size_t count) {
    size_t left = 0;

    for (size_t i = 0; i < count; i++)
        if (arrivals[i].is_put_off) arrivals[left++] = (Arrival){.head = arrivals[i].head};
    return left;
}

static bool read_cached(const Source *source, const char *name, size_t index,
                        const HeadReader *reader, Error *err) {
    if (source_read_local(source, name, index, reader, err)) return true;

    Path path;
    Path blob;
    Error ignored;
    if (!path_format(&path, &ignored, "%s/%s", source->folder.text, name) ||
        !realpath(path.text, blob.text))
        return false;
    return fail(err, "%s (first delete the cached copy, %s)", err->message, blob.text);
}

bool repo_read_heads(Source *source, const char *const *names, size_t count,
                     const HeadReader *reader, Error *err) {
    if (count == 0) return true;

    Repo *repo = (Repo *)source;
    Reading reading = {repo, reader, .arrivals = calloc(count, sizeof(Arrival))};
    if (!reading.arrivals) return fail_as(err, ERROR_NO_ROOM, "no memory is left to ask the Hub");

    HttpBatch batch = {
        .attempts = HUB_ATTEMPTS,
        .silence_seconds = repo->settings.download_seconds,
        .context = &reading,
        .begin = begin_head,
        .receive = receive_head,
        .finish = finish_head,
    };

    bool done = true;
    for (size_t i = 0; done && i < count; i++) {
        if (repo_cache_knows(repo, names[i]))
            done = read_cached(source, names[i], i, reader, err);
        else
            reading.arrivals[batch.count++].head = (FileHead){.index = i, .name = names[i]};
    }

    if (done && batch.count >= MANY_FILES)
        log_info("reading the headers of %zu files of %s", batch.count, source->label.text);

    while (done && batch.count > 0) {
        done = http_run(&repo->http, &batch, err);
        if (done) batch.count = next_round(reading.arrivals, batch.count);
    }

    for (size_t i = 0; i < batch.count; i++) file_free(reading.arrivals[i].head.bytes);
    free(reading.arrivals);
    return done;
}

/* Unlike /tree, this route gives every name in one page. */
static bool begin_listing(void *context, HttpCall *call, Error *err) {
    const Repo *repo = ((const Reading *)context)->repo;
    Buffer url = buffer_over(call->url.text, sizeof call->url.text);

    buffer_format(&url, "%s/api/models/%s/%s/revision/", repo->settings.endpoint.text,
                  repo->name.owner, repo->name.model);
    url_add_escaped(&url, repo_revision(repo), "");
    return !url.overflowed || fail(err, "the listing's address is too long");
}

static bool receive_listing(void *context, HttpCall *call, Text bytes, Error *err) {
    if (call->position > LISTING_BYTES_MAX) return fail(err, "the listing is too long");
    return append(((Reading *)context)->arrivals, bytes, err);
}

static bool finish_listing(void *context, const HttpCall *call, Error *err) {
    (void)context;
    return reply_has_file(&call->reply) || fail(err, "there is no listing");
}

static bool add_listed(const json_t *listing, NameList *names, Error *err) {
    const json_t *files = json_member(listing, "siblings");

    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *name = json_text(json_member(json_array_get(files, i), "rfilename")).data;
        bool is_near_top = source_name_is_safe(name) && strchr(name, '/') == strrchr(name, '/');
        if (is_near_top && !name_list_add(names, name, err)) return false;
    }
    return true;
}

bool repo_list(Source *source, NameList *names, Error *err) {
    Arrival answer = {0};
    Reading reading = {.repo = (Repo *)source, .arrivals = &answer};

    HttpBatch batch = {
        .count = 1,
        .attempts = 2,
        .silence_seconds = reading.repo->settings.download_seconds,
        .context = &reading,
        .begin = begin_listing,
        .receive = receive_listing,
        .finish = finish_listing,
    };

    /* Many mirrors have no listing, and fail to give one in many ways. */
    Error ignored;
    bool answered = http_run(&reading.repo->http, &batch, &ignored);
    json_t *listing = answered ? json_parse(answer.head.bytes, NULL, &ignored) : NULL;
    bool done = add_listed(listing, names, err);

    json_decref(listing);
    file_free(answer.head.bytes);
    return done;
}
