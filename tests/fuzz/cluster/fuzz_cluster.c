/* A choice of Traffic, and then messages, each after its length in four bytes. */
#include <stdio.h>
#include <stdlib.h>

#include "cluster/access/key.h"
#include "cluster/allocate/allocate.h"
#include "cluster/elastic/link/address.h"
#include "cluster/elastic/link/pieces.h"
#include "cluster/parcel/messages.h"
#include "cluster/parcel/parcel.h"
#include "cluster/wire/step.h"
#include "fuzz/model.h"

#define HELLOS_MAX 6
#define STEPS_MAX 3

typedef enum Traffic {
    TRAFFIC_FRAMES, /* Between a head and its workers. */
    TRAFFIC_STEPS,  /* A choice of first layer, config.json, and steps, each with its results. */
    TRAFFIC_PARCEL, /* A head's replies to a worker that opens a parcel. */
    TRAFFIC_WORDS,  /* An address, and the rest of a key. */
    TRAFFIC_COUNT,
} Traffic;

static const EngineSizes step_sizes = {.max_model_len = 2 * KV_PAGE_TOKENS,
                                       .kv_tokens = 3 * KV_PAGE_TOKENS,
                                       .max_num_seqs = 2,
                                       .max_num_batched_tokens = 3};

static Subject placed;
static Subject stored;
static Allocator *allocator;
static Depot *depot;

static StageSpec whole_of(const Subject *subject) {
    return (StageSpec){.checkpoint = subject->checkpoint,
                       .shape = &subject->shape,
                       .layers = {0, subject->shape.layer_count},
                       .omits_front = true,
                       .sizes = step_sizes,
                       .thread_count = 1,
                       .kernels = &kernels_reference};
}

static void open_subjects(void) {
    static const char weights[] = "\x47\0\0\0\0\0\0\0{\"model.norm.weight\":{\"dtype\":\"F32\","
                                  "\"shape\":[8],\"data_offsets\":[0,32]}}";
    Error err;
    fuzz_file("config.json",
              text_of("{\"model_type\": \"llama\", \"architectures\": [\"LlamaForCausalLM\"],"
                      " \"vocab_size\": 32000, \"hidden_size\": 1024, \"num_hidden_layers\": 6,"
                      " \"intermediate_size\": 4096, \"num_attention_heads\": 8}"));
    CHECK(subject_open(&placed, fuzz_folder(), &err));

    Path path = fuzz_file("model.safetensors", (Text){weights, sizeof weights - 1});
    fuzz_lengthen(&path, 32);
    CHECK(subject_open(&stored, fuzz_folder(), &err));
}

static void close_allocator(void) {
    allocator_close(allocator);
}

void fuzz_start(void) {
    static Arena memory;
    Arena arena = fuzz_arena(&memory, 8 * MIB);
    open_subjects();

    Error err;
    StageSpec whole = whole_of(&placed);
    allocator = allocator_layout(&arena, placed.shape.layer_count);
    depot = depot_layout(&arena, &stored);
    CHECK(allocator_open(allocator, &placed, &whole, MIB, &err) && depot_open(depot, &err));
    CHECK(atexit(close_allocator) == 0);
}

static Text next_message(WireReader *input) {
    return wire_get_text(input, UINT32_MAX);
}

/* Frames. */

typedef struct Peer {
    Lender lenders[HELLOS_MAX];
    uint32_t lender_count;
    Incoming incoming;
} Peer;

/* With the edition that the depot wants, which no fuzzer would guess. */
static bool answer(Text request, Error *err) {
    char bytes[PARCEL_REQUEST_BYTES_MAX];
    WireWriter writer = {bytes, .capacity = sizeof bytes};
    parcel_request_put(&writer, &(ParcelRequest){.question = ASK_SUMMARY});

    Text reply;
    ParcelSummary summary;
    CHECK(depot_answer(depot, (Text){bytes, writer.length}, &reply, err));
    CHECK(parcel_summary_get(reply, &summary));

    uint64_t edition = parcel_summary_edition(&summary);
    memcpy(bytes, request.data, request.length);
    memcpy(bytes + sizeof(uint32_t), &edition, sizeof edition);
    if (!depot_answer(depot, (Text){bytes, request.length}, &reply, err)) return false;

    fuzz_touch(reply);
    return true;
}

static bool measure_lease(const Lease *lease, Error *err) {
    if (range_is_empty(lease->layers) || lease->layers.end > placed.shape.layer_count) return true;

    StageSpec spec = whole_of(&placed);
    spec.layers = lease->layers;
    spec.sizes = lease->terms.sizes;
    spec.cache_is_fp8 = lease->terms.cache_is_fp8;
    spec.requantized = lease->terms.requantized;

    Footprint footprint;
    return layout_measure(&spec, &footprint, err);
}

static bool act_on(Peer *peer, const Message *message, Error *err) {
    static char storage[2 * PIECE_BYTES_MAX];
    Text whole;

    switch (message->kind) {
    case MESSAGE_HELLO:
        if (message->hello.version != PROTOCOL_VERSION || peer->lender_count == HELLOS_MAX)
            return true;
        peer->lenders[peer->lender_count] = message->hello.lender;
        peer->lenders[peer->lender_count++].held = message->hello.held.layers;
        return true;
    case MESSAGE_ORDER: return measure_lease(&message->lease, err);
    case MESSAGE_ASK: return answer(message->text, err);
    case MESSAGE_ANSWER:
    case MESSAGE_STEP:
    case MESSAGE_OUTPUT:
        return incoming_add(&peer->incoming, message->piece, storage, sizeof storage, &whole, err);
    default: return true;
    }
}

static void place(const Peer *peer) {
    static Allocation allocation;
    allocator_place(allocator, peer->lenders, peer->lender_count, &allocation);
    if (allocation.missing_bytes > 0) return;

    uint32_t layer = 0;
    for (uint32_t i = 0; i < allocation.stage_count; i++) {
        const Allotment *stage = &allocation.stages[i];
        CHECK(stage->layers.first == layer && stage->lender < peer->lender_count);
        CHECK(lender_holds(&peer->lenders[stage->lender], stage->demand.device.total,
                           stage->demand.host.total));
        layer = stage->layers.end;
    }
    CHECK(layer == placed.shape.layer_count);
}

static bool take_frames(WireReader *input, Error *err) {
    Peer peer = {0};

    do {
        Message message;
        if (!message_get(next_message(input), &message, err) || !act_on(&peer, &message, err))
            return false;
    } while (input->rest.length > 0);

    if (peer.lender_count > 0) place(&peer);
    return true;
}

/* Steps. The stage ends the model, and its weights are all zero. */

typedef struct Desk {
    WireModel model;
    Stage *stage;
    StepInbox *steps;
    PassedInbox *passed;
    ResultInbox *results;
    char *outbox;
} Desk;

static bool take_step(const Desk *desk, WireReader *input, Error *err) {
    WireReader reader = {.rest = next_message(input)};
    const Step *step = wire_get_step(&reader, desk->steps, err);
    if (!step) return false;

    uint32_t layer = desk->stage->model.layers.first;
    const StageOutput *before =
        layer > 0 ? wire_get_passed(&reader, desk->passed, step, layer, err) : NULL;
    if (layer > 0 && !before) return false;

    PipelineStage *link = &desk->stage->link;
    link->submit(link, step, before);
    const SampleResult *results = link->collect(link, step).results;

    /* What a stage gives for any step must fit, and be taken by the head. */
    WireWriter writer = {desk->outbox, .capacity = wire_results_bytes_max(desk->model)};
    wire_put_results(&writer, desk->model, step, results);
    reader = (WireReader){.rest = {writer.data, writer.length}};
    CHECK(!writer.overflowed && wire_get_results(&reader, desk->results, step, err));

    reader = (WireReader){.rest = next_message(input)};
    return wire_get_results(&reader, desk->results, step, err);
}

static bool run_steps(const Subject *subject, uint32_t first_layer, WireReader *input, Error *err) {
    static Layout layout;
    StageSpec spec = whole_of(subject);
    spec.layers.first = first_layer % spec.layers.end;

    Arena rest;
    if (!subject_check_runs(subject, err) || !model_carve(&layout, &spec, &rest, err)) return false;

    Desk desk = {{&subject->shape, step_sizes}, .stage = &layout.stage};
    desk.steps = step_inbox_layout(&rest, desk.model, true);
    desk.passed = passed_inbox_layout(&rest, desk.model);
    desk.results = result_inbox_layout(&rest, desk.model);
    desk.outbox = arena_take(&rest, wire_results_bytes_max(desk.model), 1);

    bool is_taken = take_step(&desk, input, err);
    for (uint32_t i = 1; is_taken && i < STEPS_MAX && input->rest.length > 0; i++)
        is_taken = take_step(&desk, input, err);

    stage_close(&layout.stage);
    return is_taken;
}

static bool take_steps(WireReader *input, Error *err) {
    static Subject subject;
    static Path folder;
    if (!folder.text[0]) folder = fuzz_subfolder("stage");

    uint32_t first_layer = fuzz_choice(&input->rest, 10);
    fuzz_file("stage/config.json", next_message(input));

    bool is_taken =
        subject_open(&subject, folder.text, err) && run_steps(&subject, first_layer, input, err);
    subject_close(&subject);
    return is_taken;
}

/* Parcels. */

static bool reply_from_input(void *input, Text request, Text *reply, Error *err) {
    (void)request, (void)err;
    *reply = next_message(input);
    return true;
}

static bool take_parcel(WireReader *input, Error *err) {
    ParcelOptions options = {{reply_from_input, input}, {0, 1}, .table_bytes_max = 64 * KIB};
    Parcel *parcel = parcel_open(&options, err);
    if (!parcel) return false;

    Footprint footprint;
    StageSpec spec = whole_of(parcel_subject(parcel));
    spec.layers = options.layers;

    bool is_taken = layout_measure(&spec, &footprint, err);
    parcel_close(parcel);
    return is_taken;
}

/* Words. Without its start a key is a passphrase, which is slow by design. */

static bool take_words(WireReader *input, Error *err) {
    char text[512];
    Text given = next_message(input);
    snprintf(text, sizeof text, "%.*s", (int)given.length, given.data);

    Address address;
    Address again;
    if (!address_parse(text, &address, err)) return false;
    CHECK(address_parse(address_text(&address).text, &again, err) && again.port == address.port);

    ClusterKey key;
    given = next_message(input);
    snprintf(text, sizeof text, KEY_START "%.*s", (int)given.length, given.data);
    return given.length == 0 || cluster_key_parse(text_of(text), &key, err);
}

bool fuzz_one(Text input) {
    static bool (*const takers[TRAFFIC_COUNT])(WireReader *, Error *) = {take_frames, take_steps,
                                                                         take_parcel, take_words};

    Error err = {0};
    Traffic traffic = fuzz_choice(&input, TRAFFIC_COUNT);
    return takers[traffic](&(WireReader){.rest = input}, &err) || fuzz_refused(&err);
}
