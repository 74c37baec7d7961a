#include "cluster/parcel/parcel.h"

#include <stdlib.h>

#include "checkpoint/carried.h"
#include "cluster/parcel/courier.h"
#include "cluster/parcel/shelf.h"

struct Parcel {
    Courier courier;
    const Subject *own;
    Shelf shelf;
    ParcelTally tally;

    Arena config_tree;
    Subject subject;
};

static bool refuse_own(const Parcel *parcel, Error *err) {
    return fail_as(
        err, ERROR_USAGE,
        "%s is a different checkpoint from the head's %s; name a copy of the same files, "
        "or leave it out and the head will send the weights",
        parcel->own->name, parcel->courier.summary.name);
}

static bool check_own(const Parcel *parcel, Error *err) {
    Fingerprint fingerprint;
    if (!checkpoint_fingerprint(parcel->own->checkpoint, &fingerprint, err)) return false;

    return fingerprints_match(&fingerprint, &parcel->courier.summary.fingerprint) ||
           refuse_own(parcel, err);
}

/* The loader reads by the head's word on the tensor. */
static bool read_own(Parcel *parcel, const StoredTensor *tensor, Piece piece, void *out,
                     Error *err) {
    const StoredTensor *own = checkpoint_find(parcel->own->checkpoint, tensor->name);
    if (!own || strcmp(own->dtype_name, tensor->dtype_name) != 0 || own->rank != tensor->rank ||
        memcmp(own->shape, tensor->shape, own->rank * sizeof *own->shape) != 0)
        return refuse_own(parcel, err);

    parcel->tally.own += piece.bytes;
    return checkpoint_read(parcel->own->checkpoint, own, piece.offset, piece.bytes, out, err);
}

static bool read_piece(void *context, const StoredTensor *tensor, uint64_t offset, size_t bytes,
                       void *out, Error *err) {
    Parcel *parcel = context;
    Piece piece = {tensor->name, offset, bytes};
    if (parcel->own) return read_own(parcel, tensor, piece, out, err);

    if (shelf_take(&parcel->shelf, piece, out)) {
        parcel->tally.cached += bytes;
        return true;
    }

    if (!courier_fetch_data(&parcel->courier, tensor, offset, bytes, out, err)) return false;
    parcel->tally.streamed += bytes;
    shelf_put(&parcel->shelf, piece, out);
    return true;
}

static bool fetch_checkpoint(Parcel *parcel, const ParcelOptions *options, Error *err) {
    json_t *config = courier_fetch_config(&parcel->courier, &parcel->config_tree, err);
    if (!config) return false;

    TensorTable table = {0};
    if (courier_fetch_tensors(&parcel->courier, options->layers, options->table_bytes_max, &table,
                              err))
        parcel->subject.checkpoint =
            checkpoint_carried(config, &table, (Carrier){read_piece, parcel}, err);

    tensor_table_free(&table);
    return parcel->subject.checkpoint;
}

static bool read_shape(Subject *subject, LayerRange layers, Error *err) {
    if (!shape_read(subject->checkpoint, &subject->shape, err))
        return fail_in(err, "the head's %s", subject->name);

    if (layers.first > layers.end || layers.end > subject->shape.layer_count)
        return fail(err, "the head gave out layers that its model does not have; run the same "
                         "release of snug on every machine");
    return subject_check_runs(subject, err);
}

static bool fill(Parcel *parcel, const ParcelOptions *options, Error *err) {
    const ParcelSummary *summary = &parcel->courier.summary;
    parcel->own = options->own;
    parcel->subject.name = summary->name;

    if (!courier_start(&parcel->courier, options->link, err)) return false;
    if (parcel->own && !check_own(parcel, err)) return false;
    if (!parcel->own) shelf_open(&parcel->shelf, &summary->fingerprint, &summary->stamp);

    return fetch_checkpoint(parcel, options, err) &&
           read_shape(&parcel->subject, options->layers, err);
}

Parcel *parcel_open(const ParcelOptions *options, Error *err) {
    Parcel *parcel = calloc(1, sizeof *parcel);
    if (!parcel) {
        error_set(err, ERROR_NO_ROOM, "no memory is left to open the head's model");
        return NULL;
    }

    if (fill(parcel, options, err)) return parcel;
    parcel_close(parcel);
    return NULL;
}

void parcel_close(Parcel *parcel) {
    if (!parcel) return;

    subject_close(&parcel->subject);
    free(parcel->config_tree.base);
    free(parcel);
}

const Subject *parcel_subject(const Parcel *parcel) {
    return &parcel->subject;
}

ParcelTally parcel_tally(const Parcel *parcel) {
    return parcel->tally;
}
