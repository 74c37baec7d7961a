#include "server/metrics/metrics.h"

#include <microhttpd.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "server/metrics/families.h"

/* A byte of a name that is not UTF-8 becomes three. */
#define LINE_BYTES_MAX (3 * MODEL_NAME_BYTES_MAX + 256)

/* Where one answer has got to. */
typedef struct Scrape {
    const Queue *queue;
    OfferSet allowed;

    const Family *family;
    bool is_introduced;
    uint32_t next_subject;
    Reading reading; /* Taken at once, so that a histogram's lines agree. */
    size_t line;
    size_t line_count;
    double running_total;

    char storage[LINE_BYTES_MAX];
    Buffer text;
    size_t sent;
} Scrape;

static bool is_histogram(const Family *family) {
    return strcmp(family->type, "histogram") == 0;
}

static void add_label(Buffer *out, const char *name, const char *value) {
    buffer_format(out, "%s%s=\"", out->data[out->length - 1] == '{' ? "" : ",", name);

    for (Text rest = text_of(value); rest.length > 0;) {
        Utf8Char next = utf8_decode(rest);

        if (next.status != UTF8_VALID)
            buffer_add_string(out, UTF8_REPLACEMENT);
        else if (next.code == '\n')
            buffer_add_string(out, "\\n");
        else if (next.code == '\\' || next.code == '"')
            buffer_format(out, "\\%c", rest.data[0]);
        else
            buffer_add(out, (Text){rest.data, next.length});
        rest = text_after(rest, next.length);
    }
    buffer_add_char(out, '"');
}

static void add_subject(Scrape *scrape) {
    uint32_t subject = scrape->next_subject - 1;
    Buffer *out = &scrape->text;

    if (scrape->family->scope == SCOPE_MODEL) {
        buffer_add_string(out, "engine=\"0\"");
        add_label(out, "model_name", scrape->queue->catalog->offers[subject].model->name);
    } else {
        const Device *device = &scrape->queue->service->plan->devices[subject].device;
        buffer_format(out, "device=\"%u\",machine=\"%u\"", subject, device->machine);
        add_label(out, "name", device->product->name);
    }
}

static void write_sample(Scrape *scrape, const char *suffix, const char *label,
                         const char *label_value, double value) {
    Buffer *out = &scrape->text;
    buffer_format(out, "%s%s", scrape->family->name, suffix);

    if (scrape->family->scope != SCOPE_PROCESS) {
        buffer_add_char(out, '{');
        add_subject(scrape);
        if (label) add_label(out, label, label_value);
        buffer_add_char(out, '}');
    }
    buffer_format(out, " %.15g\n", value);
}

static void write_histogram_line(Scrape *scrape, size_t line) {
    const Reading *reading = &scrape->reading;

    if (line >= reading->count) {
        bool is_sum = line == reading->count;
        write_sample(scrape, is_sum ? "_sum" : "_count", NULL, NULL,
                     is_sum ? reading->sum : scrape->running_total);
        return;
    }

    /* As Python writes it, since dashboards match the label as text. */
    char storage[32];
    Buffer bound = buffer_over(storage, sizeof storage);
    double limit = measure_bounds((Measure)scrape->family->which)[line];
    if (limit > 0) buffer_format(&bound, "%.15g", limit);
    if (!strchr(storage, '.')) buffer_add_string(&bound, limit > 0 ? ".0" : "+Inf");

    scrape->running_total += reading->values[line];
    write_sample(scrape, "_bucket", "le", storage, scrape->running_total);
}

static uint32_t subject_count(const Scrape *scrape) {
    switch (scrape->family->scope) {
    case SCOPE_MODEL: return scrape->queue->catalog->count;
    case SCOPE_DEVICE: return scrape->queue->service->plan->device_count;
    default: return 1;
    }
}

static void read_next_subject(Scrape *scrape) {
    const Family *family = scrape->family;
    uint32_t subject = scrape->next_subject++;
    if (family->scope == SCOPE_MODEL && !offer_set_has(scrape->allowed, subject)) return;

    family->read(scrape->queue, subject, family->which, &scrape->reading);
    scrape->line = 0;
    scrape->line_count = scrape->reading.count + (is_histogram(family) ? 2 : 0);
    scrape->running_total = 0;
}

/* Writes a line, or moves on to where there may be one. */
static void advance(Scrape *scrape) {
    const Family *family = scrape->family;
    const Reading *reading = &scrape->reading;

    /* A plan that was replaced between two reads may have fewer devices. */
    if (scrape->next_subject > subject_count(scrape)) scrape->line_count = 0;

    if (!scrape->is_introduced) {
        buffer_format(&scrape->text, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help,
                      family->name, family->type);
        scrape->is_introduced = true;
    } else if (scrape->line < scrape->line_count) {
        size_t line = scrape->line++;
        if (is_histogram(family))
            write_histogram_line(scrape, line);
        else
            write_sample(scrape, "", reading->label, reading->label_values[line],
                         reading->values[line]);
    } else if (scrape->next_subject < subject_count(scrape)) {
        read_next_subject(scrape);
    } else {
        scrape->family++;
        scrape->is_introduced = false;
        scrape->next_subject = 0;
    }
    CHECK(!scrape->text.overflowed);
}

static ssize_t read_scrape(void *context, uint64_t position, char *out, size_t capacity) {
    (void)position;
    Scrape *scrape = context;
    size_t length = 0;

    while (length < capacity) {
        size_t bytes = min_size(scrape->text.length - scrape->sent, capacity - length);
        memcpy(out + length, scrape->storage + scrape->sent, bytes);
        length += bytes;
        scrape->sent += bytes;
        if (bytes > 0) continue;
        if (!scrape->family->name) break;

        buffer_clear(&scrape->text);
        scrape->sent = 0;
        advance(scrape);
    }
    return length > 0 ? (ssize_t)length : MHD_CONTENT_READER_END_OF_STREAM;
}

Resource metrics_respond(const ResourceRequest *request) {
    /* Like libmicrohttpd's own record of an answer, this is in the runtime allowance. */
    Scrape *scrape = malloc(sizeof *scrape);
    if (!scrape) return (Resource){0};

    *scrape =
        (Scrape){.queue = request->queue, .allowed = request->allowed, .family = metric_families};
    scrape->text = buffer_over(scrape->storage, sizeof scrape->storage);

    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, KIB, read_scrape, scrape, free);
    if (!response) free(scrape);
    return (Resource){response, "text/plain; version=0.0.4; charset=utf-8"};
}
