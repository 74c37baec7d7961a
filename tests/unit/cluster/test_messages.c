#include "unit/unit.h"

#include <math.h>

#include "cluster/elastic/link/address.h"
#include "cluster/elastic/link/pieces.h"

static const Lease lease = {
    .terms = {.model_id = 9,
              .table_bytes = 4096,
              .sizes = {64, 128, 2, .max_num_batched_tokens = 16},
              .cache_is_fp8 = true},
    .layers = {1, 3},
};

static Message example(MessageKind kind) {
    return (Message){
        .kind = kind,
        .hello = {PROTOCOL_VERSION,
                  7,
                  {"studio"},
                  {"MTL0"},
                  {DEVICE_UNIFIED, 8, GIB, GIB, .bytes_per_second = 1e9},
                  lease},
        .text = text_of("words"),
        .piece = {5, text_of("bytes")},
        .stamp = 11,
        .patience_seconds = 5,
        .loaded_percent = 40,
        .order = 3,
        .lease = lease,
        .device_bytes = GIB,
        .host_bytes = MIB,
    };
}

static Text written(const Message *message, char storage[512]) {
    WireWriter writer = {.data = storage, .capacity = 511};
    message_put(&writer, message);
    assert_false(writer.overflowed);
    return (Text){storage, writer.length};
}

static bool is_accepted(const Message *message) {
    char storage[512];
    return message_get(written(message, storage), &(Message){0}, &(Error){0});
}

TEST(every_kind_reads_back_and_only_at_its_own_length) {
    for (MessageKind kind = 0; kind < MESSAGE_KIND_COUNT; kind++) {
        char first[512] = {0};
        char second[512];
        Message message = example(kind);
        Text bytes = written(&message, first);

        Error err;
        assert_ok(message_get(bytes, &message, &err), err);
        assert_true(text_equals(written(&message, second), bytes));

        for (size_t length = 0; length <= bytes.length + 1; length++)
            assert_int_equal(message_get((Text){first, length}, &message, &err),
                             length == bytes.length);
    }
}

TEST(values_that_nothing_can_run_on_are_refused) {
    Message bad[10];
    for (size_t i = 0; i < COUNT(bad); i++) bad[i] = example(i < 4 ? MESSAGE_HELLO : MESSAGE_ORDER);

    bad[0].hello.lender.thread_count = 0;
    bad[1].hello.lender.bytes_per_second = NAN;
    bad[2].hello.lender.bytes_per_second = 0;
    bad[3].hello.held.layers = (LayerRange){3, 1};
    bad[4].lease.layers.end = LAYERS_MAX + 1;
    bad[5].lease.layers = (LayerRange){2, 2};
    bad[6].lease.terms.sizes.kv_tokens = 32;
    bad[7].lease.terms.sizes.kv_tokens = 100;
    bad[8].lease.terms.sizes.max_num_seqs = 0;
    bad[9].lease.terms.requantized = BLOCK_Q6_K;

    for (size_t i = 0; i < COUNT(bad); i++) assert_that(!is_accepted(&bad[i]), "case %zu", i);
}

TEST(pieces_join_up_at_any_length) {
    static char sent[2 * PIECE_BYTES_MAX + 1];
    static char received[sizeof sent];
    static const size_t lengths[] = {0, 1, PIECE_BYTES_MAX, PIECE_BYTES_MAX + 1, sizeof sent};

    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof sent; i++) sent[i] = (char)random_below(&seed, 256);

    Incoming incoming = {0};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        Outgoing outgoing = {.whole = {sent, lengths[i]}};
        Text whole;
        Error err;

        for (bool is_last = false; !is_last;) {
            assert_ok(incoming_add(&incoming, outgoing_piece(&outgoing), received, sizeof received,
                                   &whole, &err),
                      err);
            is_last = outgoing_advance(&outgoing);
            assert_int_equal(whole.data != NULL, is_last);
        }
        assert_true(text_equals(whole, (Text){sent, lengths[i]}));
    }
}

TEST(a_piece_cannot_leave_its_storage) {
    static char bytes[PIECE_BYTES_MAX];
    static char storage[PIECE_BYTES_MAX + 8];
    Text full = {bytes, sizeof bytes};
    Text whole;
    Error err;

    Incoming incoming = {0};
    assert_false(incoming_add(&incoming, (Piece){sizeof storage + 1, full}, storage, sizeof storage,
                              &whole, &err));
    assert_true(incoming_add(&incoming, (Piece){sizeof storage, full}, storage, sizeof storage,
                             &whole, &err));
    assert_false(incoming_add(&incoming, (Piece){sizeof storage, full}, storage, sizeof storage,
                              &whole, &err));
    assert_false(
        incoming_add(&incoming, (Piece){8, {bytes, 8}}, storage, sizeof storage, &whole, &err));
}

TEST(addresses_read_back) {
    static const char *const sound[] = {"10.0.0.1:7700", "studio.local:0", "[fd00::5]:65535"};
    static const char *const unsound[] = {"",     ":1",      "a:",    "a:-1",
                                          "a:1x", "a:65536", "::1:1", "[]:1"};
    Address address;
    Error err;

    for (size_t i = 0; i < COUNT(sound); i++) {
        assert_ok(address_parse(sound[i], &address, &err), err);
        assert_string_equal(address_text(&address).text, sound[i]);
    }
    for (size_t i = 0; i < COUNT(unsound); i++)
        assert_that(!address_parse(unsound[i], &address, &err), "'%s'", unsound[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_reads_back_and_only_at_its_own_length),
        cmocka_unit_test(values_that_nothing_can_run_on_are_refused),
        cmocka_unit_test(pieces_join_up_at_any_length),
        cmocka_unit_test(a_piece_cannot_leave_its_storage),
        cmocka_unit_test(addresses_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
