#include "cluster/parcel/depot.h"

#include <stdio.h>
#include <stdlib.h>

#include "cluster/parcel/messages.h"
#include "model/unused.h"

/* A head reads its files again whenever layers move, which may be days after it started. */
typedef struct StockedFile {
    const StoredTensor *tensor; /* Any of its own, or NULL if none is used. */
    Fingerprint stamp;
} StockedFile;

struct Depot {
    const Subject *subject;
    ParcelSummary summary;

    char *config;
    size_t config_bytes;
    char *reply;

    StockedFile *files;
    uint32_t file_count;
};

static size_t write_config(const Subject *subject, char *text, size_t capacity) {
    return json_dumpb(checkpoint_config(subject->checkpoint), text, capacity, JSON_COMPACT);
}

static uint32_t count_files(const Checkpoint *checkpoint) {
    uint32_t count = 0;
    for (size_t i = 0; i < checkpoint_tensor_count(checkpoint); i++)
        count = max_u32(count, checkpoint_tensor_at(checkpoint, i)->file + 1);
    return count;
}

Depot *depot_layout(Arena *arena, const Subject *subject) {
    Depot depot = {subject, .config_bytes = write_config(subject, NULL, 0)};
    depot.config = arena_take(arena, depot.config_bytes, 1);
    depot.reply = arena_take(arena, PARCEL_REPLY_BYTES_MAX, 1);

    depot.file_count = count_files(subject->checkpoint);
    depot.files = arena_take(arena, depot.file_count, sizeof *depot.files);
    return arena_keep(arena, &depot, sizeof depot);
}

static bool stamp_files(Depot *depot, Error *err) {
    const Checkpoint *checkpoint = depot->subject->checkpoint;
    memset(depot->files, 0, depot->file_count * sizeof *depot->files);

    for (size_t i = 0; i < checkpoint_tensor_count(checkpoint); i++) {
        const StoredTensor *tensor = checkpoint_tensor_at(checkpoint, i);
        StockedFile *file = &depot->files[tensor->file];
        if (file->tensor || tensor_is_unused(checkpoint_config(checkpoint), tensor->name)) continue;

        file->tensor = tensor;
        if (!checkpoint_stamp_file(checkpoint, tensor, &file->stamp, err)) return false;
    }
    return true;
}

static bool check_file(const Depot *depot, const StockedFile *file, Error *err) {
    Fingerprint now;
    if (checkpoint_stamp_file(depot->subject->checkpoint, file->tensor, &now, err) &&
        fingerprints_match(&now, &file->stamp))
        return true;
    return fail(err, "the model's files have changed or gone since the head started; restart it");
}

bool depot_check(const Depot *depot, Error *err) {
    for (const StockedFile *file = depot->files; file < depot->files + depot->file_count; file++)
        if (file->tensor && !check_file(depot, file, err)) return false;
    return true;
}

bool depot_open(Depot *depot, Error *err) {
    const Subject *subject = depot->subject;
    if (depot->config_bytes > CONFIG_BYTES_MAX)
        return fail(err, "%s: its config is %s, and a worker takes up to %s; is it the right file?",
                    subject->name, size_text(depot->config_bytes).text,
                    size_text(CONFIG_BYTES_MAX).text);
    if (write_config(subject, depot->config, depot->config_bytes) == 0)
        return fail_as(err, ERROR_NO_ROOM, "no memory is left to read the model's config");

    ParcelSummary *summary = &depot->summary;
    summary->is_gguf = checkpoint_gguf_name(subject->checkpoint) != NULL;
    summary->config_bytes = (uint32_t)depot->config_bytes;
    snprintf(summary->name, sizeof summary->name, "%s", subject->name);

    return stamp_files(depot, err) && checkpoint_stamp(subject->checkpoint, &summary->stamp, err) &&
           checkpoint_fingerprint(subject->checkpoint, &summary->fingerprint, err);
}

static bool refuse_malformed(Error *err) {
    return fail_as(err, ERROR_USAGE,
                   "a worker asked for a part of the model that does not exist; run the same "
                   "release of snug on every machine");
}

static bool lies_within(const ParcelRequest *request, uint64_t size) {
    return request->bytes > 0 && request->offset <= size &&
           request->bytes <= size - request->offset;
}

static bool answer_config(const Depot *depot, const ParcelRequest *request, WireWriter *reply,
                          Error *err) {
    if (!lies_within(request, depot->config_bytes)) return refuse_malformed(err);

    wire_put_bytes(reply, depot->config + request->offset,
                   min_size(request->bytes, reply->capacity));
    return true;
}

/* Those outside any layer are few, and a family reads its shape from which of them exist. */
static bool may_need(const Subject *subject, LayerRange layers, const char *name) {
    Text prefix = text_of(subject->shape.prefix);
    Text rest = text_of(name);
    if (text_starts_with(rest, prefix)) rest = text_after(rest, prefix.length);

    if (!text_starts_with(rest, text_of("layers.")))
        return !tensor_is_unused(checkpoint_config(subject->checkpoint), name);

    unsigned long layer = strtoul(rest.data + strlen("layers."), NULL, 10);
    return layers.first <= layer && layer < layers.end;
}

static void answer_tensors(const Depot *depot, const ParcelRequest *request, WireWriter *reply) {
    const Checkpoint *checkpoint = depot->subject->checkpoint;

    for (uint32_t i = request->tensor; i < checkpoint_tensor_count(checkpoint); i++) {
        const StoredTensor *tensor = checkpoint_tensor_at(checkpoint, i);
        if (!may_need(depot->subject, request->layers, tensor->name)) continue;

        WireWriter longer = *reply;
        listed_tensor_put(&longer, tensor, i);
        if (longer.overflowed) return;
        *reply = longer;
    }
}

/* A view is undone in whole numbers, or in whole rows. */
static size_t read_unit(const StoredTensor *tensor) {
    if (tensor->view == VIEW_JOINED) return tensor->bytes / tensor->shape[0];
    return tensor->view == VIEW_AS_IS || tensor->view == VIEW_PAIRED ? 1 : sizeof(float);
}

static bool answer_data(const Depot *depot, const ParcelRequest *request, WireWriter *reply,
                        Error *err) {
    Checkpoint *checkpoint = depot->subject->checkpoint;
    if (request->tensor >= checkpoint_tensor_count(checkpoint)) return refuse_malformed(err);

    const StoredTensor *tensor = checkpoint_tensor_at(checkpoint, request->tensor);
    size_t unit = read_unit(tensor);
    if (!lies_within(request, tensor->bytes) || request->offset % unit != 0 ||
        request->bytes % unit != 0 || tensor_is_unused(checkpoint_config(checkpoint), tensor->name))
        return refuse_malformed(err);

    reply->length = min_size(request->bytes, reply->capacity / unit * unit);
    return checkpoint_read(checkpoint, tensor, request->offset, reply->length, reply->data, err) &&
           check_file(depot, &depot->files[tensor->file], err);
}

static bool answer(const Depot *depot, const ParcelRequest *request, WireWriter *reply,
                   Error *err) {
    if (request->question == ASK_SUMMARY) {
        parcel_summary_put(reply, &depot->summary);
        return true;
    }

    if (request->edition != parcel_summary_edition(&depot->summary))
        return fail_as(err, ERROR_USAGE,
                       "the head's model changed while a worker was loading it; join again");

    if (request->question == ASK_CONFIG) return answer_config(depot, request, reply, err);
    if (request->question == ASK_DATA) return answer_data(depot, request, reply, err);

    answer_tensors(depot, request, reply);
    return true;
}

bool depot_answer(Depot *depot, Text request, Text *reply, Error *err) {
    ParcelRequest asked;
    if (!parcel_request_get(request, &asked)) return refuse_malformed(err);

    WireWriter writer = {depot->reply, .capacity = PARCEL_REPLY_BYTES_MAX};
    if (!answer(depot, &asked, &writer, err)) return false;

    *reply = (Text){writer.data, writer.length};
    return true;
}
