#include "unit/unit.h"

#include <stdlib.h>

#include "checkpoint/safetensors.h"

#define ENTRY(name, dtype, shape, offsets)                                                         \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"

#define ONE(dtype, shape, offsets) "{" ENTRY("a", dtype, shape, offsets) "}"
#define TWO(name, offsets) "{" ENTRY("a", "U8", "4", "0,4") "," ENTRY(name, "U8", "4", offsets) "}"

static const char sample[] =
    "{\"__metadata__\":{\"format\":\"pt\",\"list\":[1.5e3,null,{\"\\\"}\":[]}]},"
    "\"z\\u00e9\" : {\"shape\": [2, 3], \"extra\": true, \"data_offsets\": [4, 16],"
    " \"dtype\": \"BF16\"}," ENTRY("scalar", "I32", "", "0,4") "}  ";

#define SAMPLE_DATA_BYTES 16

/* On the heap and with nothing after it, so that a sanitizer sees any read past the end. */
static Text head_with(Text header) {
    char *head = malloc(8 + header.length);
    assert_that(head, "no memory");

    for (size_t i = 0; i < 8; i++) head[i] = (char)(header.length >> 8 * i);
    memcpy(head + 8, header.data, header.length);
    return (Text){head, 8 + header.length};
}

static bool parse(Text header, uint64_t data_bytes, TensorTable *table, Error *err) {
    Text head = head_with(header);
    bool done = name_list_add(&table->files, "file", err) &&
                safetensors_parse(head, head.length + data_bytes, 0, table, err) &&
                tensor_table_finish(table, err);

    file_free(head);
    return done;
}

TEST(tensors_are_found_by_name) {
    TensorTable table = {0};
    Error err;
    assert_ok(parse(text_of(sample), SAMPLE_DATA_BYTES, &table, &err), err);
    assert_int_equal(table.count, 2);
    assert_int_equal(table.data_bytes, SAMPLE_DATA_BYTES);

    const StoredTensor *matrix = tensor_table_find(&table, "z\xC3\xA9");
    assert_that(matrix, "the escaped name is missing");
    assert_int_equal(matrix->dtype, DTYPE_BF16);
    assert_int_equal(matrix->rank, 2);
    assert_int_equal(matrix->shape[1], 3);
    assert_int_equal(matrix->offset, 8 + strlen(sample) + 4);
    assert_int_equal(matrix->bytes, 12);

    const StoredTensor *scalar = tensor_table_find(&table, "scalar");
    assert_that(scalar, "the scalar is missing");
    assert_int_equal(scalar->dtype, DTYPE_OTHER);
    assert_string_equal(scalar->dtype_name, "I32");

    assert_null(tensor_table_find(&table, "__metadata__"));
    tensor_table_free(&table);
}

TEST(headers_are_checked) {
    static const struct {
        const char *header;
        uint64_t data_bytes;
        const char *error; /* NULL when valid. */
    } cases[] = {
        {"{}", 0, NULL},
        {ONE("F4", "2,3", "0,3"), 3, NULL},
        {ONE("F6_E2M3", "4", "0,3"), 3, NULL},
        {ONE("F8_E4M3", "65536,131072", "0,8589934592"), 8589934592, NULL},
        {TWO("b", "4,8"), 8, NULL},
        {TWO("b", "4,8"), 7, "cut short"},
        {TWO("b", "4,8"), 9, "too long"},
        {TWO("b", "3,7"), 7, "'a' and 'b' overlap"},
        {TWO("b", "5,9"), 9, "gap before the tensor 'b'"},
        {TWO("a", "4,8"), 8, "'a' twice"},
        {TWO("b\\u0000", "4,8"), 8, "a name in UTF-8"},
        {TWO("\xFF", "4,8"), 8, "a name in UTF-8"},
        {ONE("F4", "3", "0,2"), 2, "whole bytes"},
        {ONE("F32", "2,2", "0,8"), 8, "needs 16 bytes of F32 but its offsets give 8"},
        {ONE("F32", "4294967296,4294967296", "0,0"), 0, "shape is too large"},
        {ONE("U8", "18446744073709551616", "0,0"), 0, "a smaller number"},
        {ONE("U8", "1", "18446744073709551614,18446744073709551615"), 1, "offsets are too large"},
        {ONE("U8", "1", "1,0"), 1, "ends before it begins"},
        {ONE("U8", "-1", "0,1"), 1, "a whole number"},
        {ONE("U8", "1.5", "0,1"), 1, "corrupt"},
        {ONE("U8", "1,", "0,1"), 1, "corrupt"},
        {ONE("U8", "1", "0,1,2"), 1, "two data_offsets"},
        {ONE("U8", "1,1,1,1,1,1,1", "0,1"), 1, "7 dimensions"},
        {ONE("Q4", "1", "0,1"), 1, "'Q4' is unknown"},
        {"{\"a\":{}}", 0, "needs a dtype"},
        {"{} x", 0, "nothing more"},
        {"[]", 0, "an object"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        TensorTable table = {0};
        Error err = {0};
        bool done = parse(text_of(cases[i].header), cases[i].data_bytes, &table, &err);
        tensor_table_free(&table);

        assert_that(done == !cases[i].error, "%s gave '%s'", cases[i].header, err.message);
        if (cases[i].error) assert_contains(err.message, cases[i].error);
    }
}

TEST(nesting_and_names_are_bounded) {
    static const struct {
        const char *start;
        char filler;
        const char *error;
    } cases[] = {{"{\"__metadata__\":", '[', "less nesting"}, {"{\"", 'a', "a shorter name"}};

    for (size_t i = 0; i < COUNT(cases); i++) {
        static char header[100000];
        memset(header, cases[i].filler, sizeof header);
        memcpy(header, cases[i].start, strlen(cases[i].start));
        header[sizeof header - 1] = '"';

        TensorTable table = {0};
        Error err;
        assert_false(parse((Text){header, sizeof header}, 0, &table, &err));
        assert_contains(err.message, cases[i].error);
        tensor_table_free(&table);
    }
}

TEST(a_file_cut_anywhere_is_refused) {
    Text head = head_with(text_of(sample));

    for (size_t size = 0; size < head.length + SAMPLE_DATA_BYTES; size++) {
        TensorTable table = {0};
        Error err;
        Text start = {head.data, min_size(size, head.length)};

        assert_false(safetensors_parse(start, size, 0, &table, &err));
        assert_contains(err.message, "cut short");
        tensor_table_free(&table);
    }
    file_free(head);
}

TEST(damage_never_yields_a_tensor_outside_the_file) {
    static const char alphabet[] = "{}[]\",:\\0123456789 -u";
    uint64_t seed = 1;
    size_t accepted = 0;

    for (int round = 0; round < 20000; round++) {
        char header[sizeof sample];
        memcpy(header, sample, sizeof sample);
        size_t length = round % 4 ? strlen(sample) : random_below(&seed, sizeof sample);
        for (int i = 0; i <= round % 3; i++)
            header[random_below(&seed, sizeof header)] =
                alphabet[random_below(&seed, sizeof alphabet)];

        TensorTable table = {0};
        Error err;
        if (parse((Text){header, length}, SAMPLE_DATA_BYTES, &table, &err)) {
            accepted++;
            for (size_t i = 0; i < table.count; i++)
                assert_in_range(table.tensors[i].offset + table.tensors[i].bytes, 8 + length,
                                8 + length + SAMPLE_DATA_BYTES);
        }
        tensor_table_free(&table);
    }
    assert_in_range(accepted, 100, 10000);
}

static bool all_but_z_is_unused(const json_t *config, const char *name) {
    (void)config;
    return strcmp(name, "z") != 0;
}

TEST(an_index_gives_each_shard_once) {
    const char *index = "{\"metadata\":{\"total_size\":NaN},"
                        "\"weight_map\":{\"x\":\"b\",\"y\":\"sub\\/a\",\"z\":\"b\"}}";
    ShardIndex shards = {0};
    Error err;

    assert_ok(safetensors_parse_index(text_of(index), all_but_z_is_unused, NULL, &shards, &err),
              err);
    assert_int_equal(shards.all.count, 2);
    assert_string_equal(shards.all.names[0], "b");
    assert_string_equal(shards.all.names[1], "sub/a");
    assert_int_equal(shards.needed.count, 1);
    assert_string_equal(shards.needed.names[0], "b");

    name_list_free(&shards.all);
    name_list_free(&shards.needed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_are_found_by_name),
        cmocka_unit_test(headers_are_checked),
        cmocka_unit_test(nesting_and_names_are_bounded),
        cmocka_unit_test(a_file_cut_anywhere_is_refused),
        cmocka_unit_test(damage_never_yields_a_tensor_outside_the_file),
        cmocka_unit_test(an_index_gives_each_shard_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
