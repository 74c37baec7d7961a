#include "checkpoint/gguf/views.h"

#include <math.h>
#include <stdio.h>

#include "base/gguf_reader.h"

/* The most floats of a joined tensor's parts that are read at once, and so their longest row. */
#define PIECE_FLOATS 4096

bool view_apply(StoredTensor *tensor, StoredView view, uint64_t head_dim, Error *err) {
    tensor->view = (uint8_t)view;
    if (view == VIEW_AS_IS) return true;

    if (view != VIEW_PAIRED)
        return tensor->dtype == DTYPE_F32 ||
               fail(err, "it is %s, and must be F32; " GGUF_GET_AGAIN, tensor->dtype_name);

    bool is_whole_heads = head_dim > 0 && head_dim <= UINT16_MAX && head_dim % 2 == 0 &&
                          tensor->shape[0] % head_dim == 0;
    tensor->head_rows = (uint16_t)head_dim;

    if (is_whole_heads && (tensor->rank > 1 || tensor->block == BLOCK_NONE)) return true;
    return fail(err, "its rows are not whole heads of the size in the metadata; " GGUF_GET_AGAIN);
}

static bool read_paired(int descriptor, const char *path, const StoredTensor *tensor,
                        uint64_t offset, size_t bytes, uint8_t *out, Error *err) {
    uint64_t row_bytes = tensor->bytes / tensor->shape[0];
    uint64_t half = tensor->head_rows / 2;

    for (uint64_t at = offset; at < offset + bytes;) {
        uint64_t row = at / row_bytes;
        uint64_t in_head = row % tensor->head_rows;
        uint64_t stored_row = row - in_head + 2 * (in_head % half) + in_head / half;
        size_t count = min_size((row + 1) * row_bytes, offset + bytes) - at;

        if (!file_read_at(descriptor, path,
                          tensor->offset + stored_row * row_bytes + at % row_bytes, count,
                          out + (at - offset), err))
            return false;
        at += count;
    }
    return true;
}

bool view_read(int descriptor, const char *path, const StoredTensor *tensor, uint64_t offset,
               size_t bytes, void *out, Error *err) {
    if (tensor->view == VIEW_PAIRED)
        return read_paired(descriptor, path, tensor, offset, bytes, out, err);

    if (!file_read_at(descriptor, path, tensor->offset + offset, bytes, out, err)) return false;
    if (tensor->view == VIEW_AS_IS) return true;

    CHECK(offset % sizeof(float) == 0 && bytes % sizeof(float) == 0);
    for (float *value = out; value < (float *)out + bytes / sizeof(float); value++)
        *value = tensor->view == VIEW_PLUS_ONE ? *value - 1 : logf(-*value);
    return true;
}

static bool fits_bf16(const StoredTensor *part) {
    return part->dtype == DTYPE_BF16 || part->block != BLOCK_NONE;
}

/* The keys' blocks run across the joined rows, so it holds plain numbers. */
bool view_join(const StoredTensor *keys, const StoredTensor *values, StoredTensor *joined,
               Error *err) {
    if (keys->rank != 3 || values->rank != 3 || keys->shape[0] != values->shape[0] ||
        keys->shape[1] != values->shape[2] || keys->shape[2] > PIECE_FLOATS ||
        values->shape[2] > PIECE_FLOATS)
        return fail(err, "the shapes of '%s' and '%s' do not go together; " GGUF_GET_AGAIN,
                    keys->name, values->name);

    bool is_narrow = fits_bf16(keys) && fits_bf16(values);
    joined->dtype = is_narrow ? DTYPE_BF16 : DTYPE_F32;
    joined->dtype_name = is_narrow ? "BF16" : "F32";
    joined->view = VIEW_JOINED;
    joined->file = keys->file;

    joined->rank = 2;
    joined->shape[0] = keys->shape[0] * (keys->shape[2] + values->shape[1]);
    joined->shape[1] = values->shape[2];
    joined->bytes = mul_sat(joined->shape[0] * joined->shape[1], dtype_bytes(joined->dtype));
    return true;
}

typedef struct JoinedRead {
    Checkpoint *checkpoint;
    const StoredTensor *keys;
    const StoredTensor *values;
    DType dtype;
    void *out;
    Error *err;
} JoinedRead;

/* Whole rows of a part. */
static bool read_floats(const JoinedRead *read, const StoredTensor *part, uint64_t first,
                        size_t count, float *floats) {
    _Alignas(float) uint8_t stored[PIECE_FLOATS * sizeof(float)];
    if (!checkpoint_read(read->checkpoint, part, stored_bytes_of(part, first),
                         stored_bytes_of(part, count), stored, read->err))
        return false;

    if (part->block != BLOCK_NONE)
        block_row_to_floats(part->block, stored, count, floats);
    else
        for (size_t i = 0; i < count; i++) floats[i] = dtype_load(part->dtype, stored, i);
    return true;
}

static void put(const JoinedRead *read, size_t index, float value) {
    if (read->dtype == DTYPE_F32)
        ((float *)read->out)[index] = value;
    else
        ((uint16_t *)read->out)[index] = bf16_from_float(value);
}

/* Rows `first` to `first + count` of one head's keys, each of which is a stored column. */
static bool read_keys(const JoinedRead *read, uint64_t head, size_t first, size_t count) {
    size_t rank = read->keys->shape[1];
    size_t key_dim = read->keys->shape[2];
    size_t piece_lines = PIECE_FLOATS / key_dim;
    float floats[PIECE_FLOATS];

    for (size_t line = 0; line < rank; line += piece_lines) {
        size_t lines = min_size(piece_lines, rank - line);
        if (!read_floats(read, read->keys, (head * rank + line) * key_dim, lines * key_dim, floats))
            return false;

        for (size_t row = 0; row < count; row++)
            for (size_t i = 0; i < lines; i++)
                put(read, row * rank + line + i, floats[i * key_dim + first + row]);
    }
    return true;
}

static bool read_values(const JoinedRead *read, uint64_t head, size_t first, size_t count) {
    size_t rank = read->values->shape[2];
    size_t piece = PIECE_FLOATS / rank * rank;
    uint64_t start = (head * read->values->shape[1] + first) * rank;
    float floats[PIECE_FLOATS];

    for (size_t at = 0; at < count * rank; at += piece) {
        size_t length = min_size(piece, count * rank - at);
        if (!read_floats(read, read->values, start + at, length, floats)) return false;

        for (size_t i = 0; i < length; i++) put(read, at + i, floats[i]);
    }
    return true;
}

static const StoredTensor *find_part(Checkpoint *checkpoint, const char *name, const char *part) {
    char whole[256];
    snprintf(whole, sizeof whole, "%s%s", name, part);

    const StoredTensor *found = checkpoint_find(checkpoint, whole);
    CHECK(found);
    return found;
}

bool view_read_joined(Checkpoint *checkpoint, const StoredTensor *joined, uint64_t offset,
                      size_t bytes, void *out, Error *err) {
    JoinedRead read = {
        .checkpoint = checkpoint,
        .keys = find_part(checkpoint, joined->name, KEYS_PART),
        .values = find_part(checkpoint, joined->name, VALUES_PART),
        .dtype = joined->dtype,
        .out = out,
        .err = err,
    };
    uint64_t row_bytes = joined->bytes / joined->shape[0];
    uint64_t key_dim = read.keys->shape[2];
    uint64_t head_rows = key_dim + read.values->shape[1];
    CHECK(offset % row_bytes == 0 && bytes % row_bytes == 0);

    for (uint64_t row = offset / row_bytes, end = row + bytes / row_bytes; row < end;) {
        uint64_t in_head = row % head_rows;
        bool is_key = in_head < key_dim;
        size_t count = min_size((is_key ? key_dim : head_rows) - in_head, end - row);

        if (!(is_key ? read_keys(&read, row / head_rows, in_head, count)
                     : read_values(&read, row / head_rows, in_head - key_dim, count)))
            return false;

        read.out = (uint8_t *)read.out + count * row_bytes;
        row += count;
    }
    return true;
}
