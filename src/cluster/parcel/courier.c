#include "cluster/parcel/courier.h"

#include <stdlib.h>

/* Room for the tree of any JSON, up to a bound that no real config comes near. */
#define TREE_BYTES_PER_BYTE 80
#define TREE_BYTES_MAX (16 * MIB)

static bool refuse_reply(const char *what, Error *err) {
    return fail(err, "the head sent a malformed %s; run the same release of snug on every machine",
                what);
}

static bool ask(const Courier *courier, ParcelRequest request, Text *reply, Error *err) {
    char message[PARCEL_REQUEST_BYTES_MAX];
    WireWriter writer = {message, .capacity = sizeof message};

    request.edition = parcel_summary_edition(&courier->summary);
    parcel_request_put(&writer, &request);
    CHECK(!writer.overflowed);

    return courier->link.ask(courier->link.context, (Text){message, writer.length}, reply, err);
}

/* `bytes` from the request's offset, in as many replies as it takes. */
static bool fetch(const Courier *courier, ParcelRequest request, size_t bytes, char *out,
                  Error *err) {
    for (size_t done = 0; done < bytes;) {
        Text reply;
        request.bytes = (uint32_t)min_size(bytes - done, GIB);
        if (!ask(courier, request, &reply, err)) return false;
        if (reply.length == 0 || reply.length > request.bytes)
            return refuse_reply("piece of the model", err);

        memcpy(out + done, reply.data, reply.length);
        done += reply.length;
        request.offset += reply.length;
    }
    return true;
}

bool courier_start(Courier *courier, ParcelLink link, Error *err) {
    Text reply;
    *courier = (Courier){.link = link};

    return ask(courier, (ParcelRequest){.question = ASK_SUMMARY}, &reply, err) &&
           (parcel_summary_get(reply, &courier->summary) || refuse_reply("summary", err));
}

json_t *courier_fetch_config(const Courier *courier, Arena *tree, Error *err) {
    size_t bytes = courier->summary.config_bytes;
    size_t tree_bytes = min_size(64 * KIB + TREE_BYTES_PER_BYTE * bytes, TREE_BYTES_MAX);

    *tree = (Arena){.base = malloc(tree_bytes), .size = tree_bytes};
    char *text = tree->base ? arena_try_take(tree, bytes, 1) : NULL;
    if (!text) {
        error_set(err, ERROR_NO_ROOM, "no memory is left to read the head's config");
        return NULL;
    }
    if (!fetch(courier, (ParcelRequest){.question = ASK_CONFIG}, bytes, text, err)) return NULL;

    json_t *config = json_parse((Text){text, bytes}, tree, err);
    if (json_is_object(config)) return config;

    refuse_reply("config", err);
    return NULL;
}

typedef struct Listing {
    TensorTable *table;
    bool is_gguf;
    size_t room_bytes;
    uint32_t next; /* The least index that the next tensor may have. */
} Listing;

/* The head's table is in the order of its names, which also rules out duplicates. */
static bool comes_next(const Listing *listing, const StoredTensor *tensor) {
    const TensorTable *table = listing->table;
    return tensor->offset >= listing->next && tensor->offset < UINT32_MAX &&
           (table->count == 0 || strcmp(table->tensors[table->count - 1].name, tensor->name) < 0);
}

static bool add_listed(Listing *listing, WireReader *reader, Error *err) {
    ListedTensor listed;
    if (!listed_tensor_get(reader, listing->is_gguf, &listed) ||
        !comes_next(listing, &listed.tensor))
        return refuse_reply("list of tensors", err);

    size_t bytes = sizeof listed.tensor + sizeof(char *) + strlen(listed.name) + 1;
    if (bytes > listing->room_bytes)
        return fail_as(err, ERROR_NO_ROOM, "the head listed more tensors than it had planned for");

    listing->room_bytes -= bytes;
    listing->next = (uint32_t)listed.tensor.offset + 1;
    return tensor_table_add(listing->table, &listed.tensor, err);
}

bool courier_fetch_tensors(const Courier *courier, LayerRange layers, size_t table_bytes_max,
                           TensorTable *table, Error *err) {
    Listing listing = {table, courier->summary.is_gguf, .room_bytes = table_bytes_max};

    for (;;) {
        ParcelRequest request = {ASK_TENSORS, .tensor = listing.next, .layers = layers};
        WireReader reader = {0};
        if (!ask(courier, request, &reader.rest, err)) return false;
        if (reader.rest.length == 0) break;

        while (reader.rest.length > 0)
            if (!add_listed(&listing, &reader, err)) return false;
    }

    /* Without tensors, a layout would go on from the config alone. */
    if (table->count == 0) return refuse_reply("list of tensors", err);
    return tensor_table_finish(table, err);
}

bool courier_fetch_data(const Courier *courier, const StoredTensor *tensor, uint64_t offset,
                        size_t bytes, void *out, Error *err) {
    ParcelRequest request = {ASK_DATA, .tensor = (uint32_t)tensor->offset, .offset = offset};
    return fetch(courier, request, bytes, out, err);
}
