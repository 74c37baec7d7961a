/* carry_parcel MODEL FIRST END [OWN]: loads layers through a parcel from a depot in this process,
 * and again from the files. Prints where the bytes came from, and whether the two agree.
 * With KILL_AT=N it dies at the Nth request. With GARBLE=N it loads that many times, and each time
 * damages one seeded request or reply. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "cluster/parcel/parcel.h"

/* The summary, the config, two of the list, and the first pieces. */
#define GARBLED_REQUESTS 6

#define STAGING_BYTES (8 * MIB)

typedef struct Line {
    Depot *depot;
    uint64_t requests;
    uint64_t received_bytes;
    uint64_t kill_at;
    uint64_t seed; /* 0 to damage nothing. */
} Line;

typedef struct Loaded {
    Arena memory;
    Text weights;
    size_t stored_bytes;
} Loaded;

static uint64_t number_in(const char *text) {
    return text ? strtoull(text, NULL, 10) : 0;
}

static Text garble(Text message, uint64_t seed, char *copy) {
    if (message.length == 0) return message;

    size_t at = hash_mix(seed + 1) % message.length;
    memcpy(copy, message.data, message.length);
    copy[at] = (char)(copy[at] ^ (1 + hash_mix(seed + 2) % 255));
    return (Text){copy, seed % 8 == 0 ? at : message.length};
}

static bool ask(void *context, Text request, Text *reply, Error *err) {
    static char copy[PARCEL_REPLY_BYTES_MAX];
    Line *line = context;
    CHECK(request.length <= PARCEL_REQUEST_BYTES_MAX);
    if (++line->requests == line->kill_at) raise(SIGKILL);

    bool is_garbled = line->seed && line->requests == 1 + hash_mix(line->seed) % GARBLED_REQUESTS;
    bool is_on_way_there = hash_mix(line->seed + 3) % 4 == 0;
    if (is_garbled && is_on_way_there) request = garble(request, line->seed, copy);
    if (!depot_answer(line->depot, request, reply, err)) return false;

    CHECK(reply->length <= PARCEL_REPLY_BYTES_MAX);
    if (is_garbled && !is_on_way_there) *reply = garble(*reply, line->seed, copy);
    line->received_bytes += reply->length;
    return true;
}

static bool load(const Subject *subject, LayerRange layers, Loaded *loaded, Error *err) {
    static _Alignas(ARENA_ALIGN) uint8_t staging[STAGING_BYTES];
    static Layout layout;
    StageSpec spec = {
        .checkpoint = subject->checkpoint,
        .shape = &subject->shape,
        .layers = layers,
        .sizes = {.max_model_len = 64,
                  .kv_tokens = 64,
                  .max_num_seqs = 1,
                  .max_num_batched_tokens = 8},
        .thread_count = 1,
        .kernels = &kernels_reference,
        .omits_front = true,
    };

    Footprint footprint;
    if (!layout_measure(&spec, &footprint, err)) return false;

    size_t bytes = 0;
    for (Region region = 0; region < REGION_COUNT; region++)
        bytes += region_bytes(&footprint, region);
    if (!arena_reserve(&loaded->memory, bytes, err) ||
        !layout_carve(&layout, &spec, &footprint, &loaded->memory, NULL, err))
        return false;

    loaded->weights = (Text){(char *)loaded->memory.base, footprint.used[REGION_WEIGHTS]};
    loaded->stored_bytes = footprint.stored_bytes;

    bool is_loaded =
        stage_load(&layout.stage, (Arena){staging, sizeof staging, 0}, (Progress){0}, err);
    stage_close(&layout.stage);
    return is_loaded;
}

static bool carry(const ParcelOptions *options, Loaded *loaded, ParcelTally *tally, Error *err) {
    Parcel *parcel = parcel_open(options, err);
    bool is_loaded = parcel && load(parcel_subject(parcel), options->layers, loaded, err);

    if (is_loaded) *tally = parcel_tally(parcel);
    parcel_close(parcel);
    return is_loaded;
}

static bool compare(const Subject *head, const ParcelOptions *options, Error *err) {
    const Line *line = options->link.context;
    Loaded carried = {0};
    Loaded direct = {0};
    ParcelTally tally;
    if (!carry(options, &carried, &tally, err) || !load(head, options->layers, &direct, err))
        return false;

    printf("{\"same\": %d, \"stored\": %zu, \"received\": %" PRIu64 ", \"streamed\": %" PRIu64
           ", \"cached\": %" PRIu64 ", \"own\": %" PRIu64 "}\n",
           text_equals(carried.weights, direct.weights), direct.stored_bytes, line->received_bytes,
           tally.streamed, tally.cached, tally.own);
    return true;
}

/* A line for each. */
static void garble_loads(const ParcelOptions *options, uint64_t count) {
    Line *line = options->link.context;

    for (line->seed = 1; line->seed <= count; line->seed++) {
        Loaded loaded = {0};
        ParcelTally tally;
        Error err;

        line->requests = 0;
        puts(carry(options, &loaded, &tally, &err) ? "loaded" : err.message);
        arena_release(&loaded.memory);
    }
}

static bool open_depot(const Subject *head, Line *line, Error *err) {
    Arena memory = {0};
    depot_layout(&memory, head);
    if (!arena_reserve(&memory, memory.used, err)) return false;

    line->depot = depot_layout(&memory, head);
    return depot_open(line->depot, err);
}

static bool run(Subject *head, Subject *own, char **words, Error *err) {
    Line line = {.kill_at = number_in(getenv("KILL_AT"))};
    if (!subject_open(head, words[0], err) || !open_depot(head, &line, err)) return false;
    if (words[3] && !subject_open(own, words[3], err)) return false;

    uint32_t end = min_u32((uint32_t)number_in(words[2]), head->shape.layer_count);
    ParcelOptions options = {
        .link = {ask, &line},
        .layers = {(uint32_t)number_in(words[1]), end},
        .table_bytes_max = checkpoint_table_bytes(head->checkpoint),
        .own = words[3] ? own : NULL,
    };

    if (!getenv("GARBLE")) return compare(head, &options, err);
    garble_loads(&options, number_in(getenv("GARBLE")));
    return true;
}

int main(int argc, char **argv) {
    CHECK(argc == 4 || argc == 5);
    static Subject head;
    static Subject own;
    Error err;

    bool done = run(&head, &own, argv + 1, &err);
    if (!done) log_error("%s", err.message);

    subject_close(&own);
    subject_close(&head);
    return done ? 0 : 1 + (err.kind == ERROR_USAGE);
}
