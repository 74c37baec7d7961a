#include "cluster/elastic/link/message.h"

#include <math.h>

#include "cluster/parcel/depot.h"

#define REASON_BYTES_MAX 1024
#define THREADS_MAX 1024
#define BATCHED_TOKENS_MAX (1U << 20)
#define TERMS_BYTES_MAX 64

Name name_from(Text text) {
    Name name = {0};

    for (size_t i = 0; i < text.length && i < sizeof name.text - 1; i++) {
        bool is_printable = text.data[i] >= ' ' && text.data[i] <= '~';
        name.text[i] = (char)(is_printable ? text.data[i] : '?');
    }
    return name;
}

/* Writing. */

static void put_terms(WireWriter *writer, const Terms *terms) {
    wire_put_u64(writer, terms->model_id);
    wire_put_u64(writer, terms->table_bytes);
    wire_put_u32(writer, terms->sizes.max_model_len);
    wire_put_u32(writer, terms->sizes.kv_tokens);
    wire_put_u32(writer, terms->sizes.max_num_seqs);
    wire_put_u32(writer, terms->sizes.max_num_batched_tokens);
    wire_put_u32(writer, terms->sizes.forgets_prefixes);
    wire_put_u32(writer, terms->sizes.speculates);
    wire_put_u32(writer, terms->cache_is_fp8);
    wire_put_u32(writer, terms->requantized);
}

static void put_lease(WireWriter *writer, const Lease *lease) {
    wire_put_u32(writer, lease->layers.first);
    wire_put_u32(writer, lease->layers.end);
    put_terms(writer, &lease->terms);
}

static void put_hello(WireWriter *writer, const Hello *hello) {
    wire_put_u32(writer, hello->version);
    wire_put_u64(writer, hello->identity);
    wire_put_text(writer, text_of(hello->host.text));
    wire_put_text(writer, text_of(hello->device.text));

    wire_put_u32(writer, hello->lender.kind);
    wire_put_u32(writer, hello->lender.thread_count);
    wire_put_u64(writer, hello->lender.device_bytes);
    wire_put_u64(writer, hello->lender.host_bytes);
    wire_put_float(writer, (float)hello->lender.bytes_per_second);
    put_lease(writer, &hello->held);
}

void message_put(WireWriter *writer, const Message *message) {
    wire_put_u32(writer, message->kind);

    switch (message->kind) {
    case MESSAGE_HELLO: put_hello(writer, &message->hello); break;
    case MESSAGE_PING:
        wire_put_u64(writer, message->stamp);
        wire_put_u32(writer, message->patience_seconds);
        break;
    case MESSAGE_PONG:
        wire_put_u64(writer, message->stamp);
        wire_put_u32(writer, message->loaded_percent);
        break;
    case MESSAGE_ORDER:
        wire_put_u32(writer, message->order);
        put_lease(writer, &message->lease);
        break;
    case MESSAGE_READY: wire_put_u32(writer, message->order); break;
    case MESSAGE_ROOM:
        wire_put_u32(writer, message->order);
        wire_put_u64(writer, message->device_bytes);
        wire_put_u64(writer, message->host_bytes);
        break;
    case MESSAGE_ANSWER:
    case MESSAGE_STEP:
    case MESSAGE_OUTPUT:
        wire_put_u64(writer, message->piece.whole_bytes);
        wire_put_text(writer, message->piece.bytes);
        break;
    default: wire_put_text(writer, message->text); break;
    }
}

/* What is sent is what is compared. */
bool terms_match(const Terms *a, const Terms *b) {
    char bytes[2][TERMS_BYTES_MAX];
    WireWriter first = {.data = bytes[0], .capacity = TERMS_BYTES_MAX};
    WireWriter second = {.data = bytes[1], .capacity = TERMS_BYTES_MAX};

    put_terms(&first, a);
    put_terms(&second, b);
    CHECK(!first.overflowed);
    return memcmp(bytes[0], bytes[1], first.length) == 0;
}

bool leases_match(const Lease *a, const Lease *b) {
    return a->layers.first == b->layers.first && a->layers.end == b->layers.end &&
           terms_match(&a->terms, &b->terms);
}

/* Reading. */

static void require(WireReader *reader, bool condition) {
    if (!condition) reader->failed = true;
}

static Terms get_terms(WireReader *reader) {
    Terms terms = {0};
    terms.model_id = wire_get_u64(reader);
    terms.table_bytes = wire_get_u64(reader);
    terms.sizes.max_model_len = wire_get_at_most(reader, CONTEXT_MAX);
    terms.sizes.kv_tokens = wire_get_at_most(reader, KV_TOKENS_MAX);
    terms.sizes.max_num_seqs = wire_get_at_most(reader, SEQS_MAX);
    terms.sizes.max_num_batched_tokens = wire_get_at_most(reader, BATCHED_TOKENS_MAX);
    terms.sizes.forgets_prefixes = wire_get_at_most(reader, 1);
    terms.sizes.speculates = wire_get_at_most(reader, 1);
    terms.cache_is_fp8 = wire_get_at_most(reader, 1);
    terms.requantized = wire_get_at_most(reader, BLOCK_Q4_0);
    return terms;
}

static bool sizes_can_run(EngineSizes sizes) {
    return sizes.max_model_len >= 2 && sizes.kv_tokens >= sizes.max_model_len &&
           sizes.kv_tokens % KV_PAGE_TOKENS == 0 && sizes.max_num_seqs > 0 &&
           sizes.max_num_batched_tokens > 0;
}

static Lease get_lease(WireReader *reader) {
    Lease lease;
    lease.layers.first = wire_get_u32(reader);
    lease.layers.end = wire_get_at_most(reader, LAYERS_MAX);
    lease.terms = get_terms(reader);

    require(reader, lease.layers.end == 0 ? lease.layers.first == 0
                                          : lease.layers.first < lease.layers.end &&
                                                sizes_can_run(lease.terms.sizes));
    return lease;
}

static Name get_name(WireReader *reader) {
    return name_from(wire_get_text(reader, sizeof(Name) - 1));
}

static void get_hello(WireReader *reader, Hello *hello) {
    hello->version = wire_get_u32(reader);
    if (hello->version != PROTOCOL_VERSION) {
        reader->rest.length = 0;
        return;
    }

    hello->identity = wire_get_u64(reader);
    hello->host = get_name(reader);
    hello->device = get_name(reader);

    Lender *lender = &hello->lender;
    lender->kind = wire_get_at_most(reader, DEVICE_UNIFIED);
    lender->thread_count = wire_get_at_most(reader, THREADS_MAX);
    lender->device_bytes = wire_get_u64(reader);
    lender->host_bytes = wire_get_u64(reader);
    lender->bytes_per_second = wire_get_float(reader);
    require(reader, lender->thread_count > 0 && isfinite(lender->bytes_per_second) &&
                        lender->bytes_per_second >= 1);

    hello->held = get_lease(reader);
}

static void get_fields(WireReader *reader, Message *message) {
    switch (message->kind) {
    case MESSAGE_HELLO: get_hello(reader, &message->hello); break;
    case MESSAGE_PING:
        message->stamp = wire_get_u64(reader);
        message->patience_seconds = wire_get_at_most(reader, PATIENCE_SECONDS_MAX);
        require(reader, message->patience_seconds > 0);
        break;
    case MESSAGE_PONG:
        message->stamp = wire_get_u64(reader);
        message->loaded_percent = wire_get_at_most(reader, 100);
        break;
    case MESSAGE_ORDER:
        message->order = wire_get_u32(reader);
        message->lease = get_lease(reader);
        break;
    case MESSAGE_READY: message->order = wire_get_u32(reader); break;
    case MESSAGE_ROOM:
        message->order = wire_get_u32(reader);
        message->device_bytes = wire_get_u64(reader);
        message->host_bytes = wire_get_u64(reader);
        break;
    case MESSAGE_ANSWER:
    case MESSAGE_STEP:
    case MESSAGE_OUTPUT:
        message->piece.whole_bytes = wire_get_u64(reader);
        message->piece.bytes = wire_get_text(reader, PIECE_BYTES_MAX);
        break;
    case MESSAGE_ASK: message->text = wire_get_text(reader, PARCEL_REQUEST_BYTES_MAX); break;
    default: message->text = wire_get_text(reader, REASON_BYTES_MAX); break;
    }
}

bool message_get(Text bytes, Message *message, Error *err) {
    WireReader reader = {.rest = bytes};

    *message = (Message){.kind = wire_get_at_most(&reader, MESSAGE_KIND_COUNT - 1)};
    if (reader.failed) return fail(err, "a message is of no known kind");

    get_fields(&reader, message);
    return wire_read_whole(&reader) ||
           fail(err, "a message of kind %d is cut short or malformed", message->kind);
}
