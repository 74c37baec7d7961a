#include "checkpoint/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>

#include "checkpoint/json_cursor.h"

#define LENGTH_BYTES 8
#define HEADER_BYTES_MAX 100000000 /* The reference reader's limit. */
#define GET_IT_AGAIN "; download or copy it again"

typedef struct StoredType {
    const char *name;
    uint32_t bits;
    DType dtype;
} StoredType;

static const StoredType stored_types[] = {
    {"BF16", 16, DTYPE_BF16},        {"F16", 16, DTYPE_F16},      {"F32", 32, DTYPE_F32},
    {"F64", 64, DTYPE_OTHER},        {"C64", 64, DTYPE_OTHER},    {"F8_E4M3", 8, DTYPE_OTHER},
    {"F8_E5M2", 8, DTYPE_OTHER},     {"F8_E8M0", 8, DTYPE_OTHER}, {"F8_E4M3FNUZ", 8, DTYPE_OTHER},
    {"F8_E5M2FNUZ", 8, DTYPE_OTHER}, {"F6_E2M3", 6, DTYPE_OTHER}, {"F6_E3M2", 6, DTYPE_OTHER},
    {"F4", 4, DTYPE_OTHER},          {"BOOL", 8, DTYPE_OTHER},    {"U8", 8, DTYPE_OTHER},
    {"I8", 8, DTYPE_OTHER},          {"U16", 16, DTYPE_OTHER},    {"I16", 16, DTYPE_OTHER},
    {"U32", 32, DTYPE_OTHER},        {"I32", 32, DTYPE_OTHER},    {"U64", 64, DTYPE_OTHER},
    {"I64", 64, DTYPE_OTHER},
};

/* One tensor as the header gives it. A count may be above what its array holds. */
typedef struct Entry {
    JsonName name;
    JsonName dtype;
    bool has_shape;
    size_t rank;
    uint64_t shape[TENSOR_RANK_MAX];
    size_t offset_count;
    uint64_t offsets[2];
} Entry;

static uint64_t header_length(Text start) {
    uint64_t length = 0;
    for (int i = LENGTH_BYTES - 1; i >= 0; i--) length = length << 8 | (uint8_t)start.data[i];
    return length;
}

size_t safetensors_measure(Text start) {
    if (start.length < LENGTH_BYTES || header_length(start) > HEADER_BYTES_MAX) return LENGTH_BYTES;
    return LENGTH_BYTES + header_length(start);
}

static size_t read_counts(JsonCursor *cursor, uint64_t *counts, size_t capacity) {
    size_t found = 0;

    for (cursor_enter_array(cursor); cursor_next_item(cursor); found++) {
        uint64_t count = cursor_read_count(cursor);
        if (found < capacity) counts[found] = count;
    }
    return found;
}

static void read_entry(JsonCursor *cursor, Entry *entry) {
    entry->dtype.text[0] = '\0';
    entry->has_shape = false;
    entry->offset_count = 0;

    JsonName key;
    for (cursor_enter_object(cursor); cursor_next_member(cursor, &key);) {
        if (strcmp(key.text, "dtype") == 0) {
            cursor_read_name(cursor, &entry->dtype);
        } else if (strcmp(key.text, "shape") == 0) {
            entry->rank = read_counts(cursor, entry->shape, COUNT(entry->shape));
            entry->has_shape = true;
        } else if (strcmp(key.text, "data_offsets") == 0) {
            entry->offset_count = read_counts(cursor, entry->offsets, COUNT(entry->offsets));
        } else {
            cursor_skip_value(cursor);
        }
    }
}

static const StoredType *find_type(const char *name) {
    for (size_t i = 0; i < COUNT(stored_types); i++)
        if (strcmp(stored_types[i].name, name) == 0) return &stored_types[i];
    return NULL;
}

static bool check_extent(const Entry *entry, const StoredType *type, Error *err) {
    uint64_t begin = entry->offsets[0];
    uint64_t end = entry->offsets[1];
    if (begin > end) return fail(err, "its data ends before it begins" GET_IT_AGAIN);
    if (end > INT64_MAX) return fail(err, "its offsets are too large for any file" GET_IT_AGAIN);

    size_t bits = type->bits;
    for (size_t i = 0; i < entry->rank; i++) bits = mul_sat(bits, entry->shape[i]);

    if (bits == SIZE_MAX) return fail(err, "its shape is too large for any file" GET_IT_AGAIN);
    if (bits % 8 != 0) return fail(err, "its shape does not fill whole bytes" GET_IT_AGAIN);
    if (bits / 8 != end - begin)
        return fail(err,
                    "its shape needs %zu bytes of %s but its offsets give %" PRIu64 GET_IT_AGAIN,
                    bits / 8, type->name, end - begin);
    return true;
}

static bool add_entry(const Entry *entry, uint64_t data_start, uint32_t file, TensorTable *table,
                      Error *err) {
    if (!entry->dtype.text[0] || !entry->has_shape || entry->offset_count != 2)
        return fail(err, "it needs a dtype, a shape and two data_offsets" GET_IT_AGAIN);

    const StoredType *type = find_type(entry->dtype.text);
    if (!type)
        return fail(err, "its dtype '%.40s' is unknown; use a BF16, F16 or F32 copy of the model",
                    entry->dtype.text);
    if (entry->rank > TENSOR_RANK_MAX)
        return fail(err, "it has %zu dimensions and snug reads up to %d; is this a language model?",
                    entry->rank, TENSOR_RANK_MAX);
    if (!check_extent(entry, type, err)) return false;

    StoredTensor tensor = {
        .name = entry->name.text,
        .dtype_name = type->name,
        .dtype = type->dtype,
        .rank = (uint32_t)entry->rank,
        .file = file,
        .offset = data_start + entry->offsets[0],
        .bytes = entry->offsets[1] - entry->offsets[0],
    };
    memcpy(tensor.shape, entry->shape, entry->rank * sizeof *entry->shape);
    return tensor_table_add(table, &tensor, err);
}

static bool add_entries(Text head, uint32_t file, TensorTable *table, Error *err) {
    JsonCursor cursor = {.text = head, .position = LENGTH_BYTES};
    Entry entry;

    for (cursor_enter_object(&cursor); cursor_next_member(&cursor, &entry.name);) {
        if (strcmp(entry.name.text, "__metadata__") == 0) {
            cursor_skip_value(&cursor);
            continue;
        }

        read_entry(&cursor, &entry);
        if (!cursor.expected && !add_entry(&entry, head.length, file, table, err))
            return fail_in(err, "tensor '%.200s'", entry.name.text);
    }

    cursor_finish(&cursor);
    if (!cursor.expected) return true;
    return fail(err, "its header is corrupt (expected %s at byte %zu)" GET_IT_AGAIN,
                cursor.expected, cursor.position);
}

static int compare_extents(const void *left, const void *right) {
    const StoredTensor *a = left;
    const StoredTensor *b = right;

    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

/* The format allows no overlap, no gap and nothing after the last tensor. */
static bool check_tiling(TensorTable *table, size_t first, uint64_t data_start, uint64_t size,
                         Error *err) {
    if (table->count > first)
        qsort(table->tensors + first, table->count - first, sizeof(StoredTensor), compare_extents);

    uint64_t end = data_start;
    for (size_t i = first; i < table->count; i++) {
        const StoredTensor *tensor = &table->tensors[i];
        if (tensor->offset < end)
            return fail(err, "the tensors '%.200s' and '%.200s' overlap" GET_IT_AGAIN,
                        table->tensors[i - 1].name, tensor->name);
        if (tensor->offset > end)
            return fail(err, "there is a gap before the tensor '%.200s'" GET_IT_AGAIN,
                        tensor->name);
        end += tensor->bytes;
    }

    if (size == SIZE_UNKNOWN || size == end) return true;
    return fail(err,
                "it is %s: it has %" PRIu64 " bytes and its header needs %" PRIu64 GET_IT_AGAIN,
                size < end ? "cut short" : "too long", size, end);
}

bool safetensors_parse(Text head, uint64_t size, uint32_t file, TensorTable *table, Error *err) {
    if (text_starts_with(head, text_of("GGUF")))
        return fail(err,
                    "it is a GGUF file, and not safetensors; name the file itself as the model");
    if (head.length >= LENGTH_BYTES && header_length(head) > HEADER_BYTES_MAX)
        return fail(err, "it is corrupt, or not a safetensors file" GET_IT_AGAIN);

    size_t data_start = safetensors_measure(head);
    if (head.length < data_start) return fail(err, "it is cut short in its header" GET_IT_AGAIN);

    size_t first = table->count;
    return add_entries((Text){head.data, data_start}, file, table, err) &&
           check_tiling(table, first, data_start, size, err);
}
