/* Single rows of a block matrix: packed while loading, and read back as embeddings. */
#include "backend/cpu/blocks/blocks.h"

typedef struct Row {
    const Tensor *matrix;
    const Side *side;
    Seat seat;
} Row;

static Row find_row(const Tensor *matrix, const Runs *runs, size_t row) {
    Seat seat = matrix_seat(*matrix, row);
    return (Row){matrix, runs_find(runs, seat.side, seat.group * PANEL_WIDTH + seat.lane), seat};
}

/* Whole blocks, all in one slab. */
static void write_blocks(Row row, size_t column, size_t count, const uint8_t *blocks) {
    const BlockFormat *format = row.side->format;
    Slab slab = side_slab(row.matrix, row.side, row.seat.group, column);
    size_t first = column % BLOCK_SLAB_DEPTH / format->weights;

    for (size_t i = 0; i < count / format->weights; i++) {
        BlockFields fields;
        block_unpack((BlockType)(format - block_formats), blocks + i * format->bytes, &fields);
        slab_write_block(format, slab.bytes, slab.depth, row.seat.lane, first + i, &fields);
    }
}

void blocks_write_row(const Tensor *matrix, const Runs *runs, size_t row, const uint8_t *rows,
                      size_t index) {
    Row found = find_row(matrix, runs, row);
    const BlockFormat *format = found.side->format;
    const uint8_t *blocks = rows + index * (matrix->columns / format->weights) * format->bytes;

    for (size_t column = 0; column < matrix->columns; column += BLOCK_SLAB_DEPTH)
        write_blocks(found, column, min_size(BLOCK_SLAB_DEPTH, matrix->columns - column),
                     blocks + column / format->weights * format->bytes);
}

void blocks_round_row(const Tensor *matrix, const Runs *runs, size_t row, size_t first,
                      size_t count, DType dtype, const void *values, size_t stride) {
    CHECK(first % STRIP_DEPTH == 0 && count % STRIP_DEPTH == 0);
    Row found = find_row(matrix, runs, row);

    for (size_t done = 0, piece = 0; done < count; done += piece) {
        piece = min_size(count - done, BLOCK_SLAB_DEPTH - (first + done) % BLOCK_SLAB_DEPTH);

        float floats[BLOCK_SLAB_DEPTH];
        for (size_t k = 0; k < piece; k++)
            floats[k] = dtype_load(dtype, values, (done + k) * stride);

        uint8_t blocks[2 * BLOCK_SLAB_DEPTH];
        block_row_from_floats((BlockType)(found.side->format - block_formats), floats, piece,
                              blocks);
        write_blocks(found, first + done, piece, blocks);
    }
}

static void read_block(Row row, size_t column, float *out) {
    const BlockFormat *format = row.side->format;
    Slab slab = side_slab(row.matrix, row.side, row.seat.group, column);
    const uint8_t *codes = slab.bytes + slab_codes_offset(format, slab.depth);
    size_t first = column % BLOCK_SLAB_DEPTH;

    BlockFields fields;
    slab_read_scales(format, slab.bytes, row.seat.lane, first / format->weights, &fields);

    for (size_t k = 0; k < format->weights; k += STRIP_DEPTH)
        strip_read_codes(format, codes + (first + k) / STRIP_DEPTH * format->code_bits * WORD_BYTES,
                         row.seat.lane, fields.codes + k);
    block_fields_to_floats(format, &fields, out);
}

void blocks_read_row(const Tensor *matrix, const Runs *runs, size_t row, size_t first, size_t count,
                     float *out, size_t stride) {
    Row found = find_row(matrix, runs, row);
    size_t weights = found.side->format->weights;
    size_t end = first + count;

    for (size_t start = first - first % weights; start < end; start += weights) {
        float block[BLOCK_WEIGHTS_MAX];
        read_block(found, start, block);

        for (size_t k = max_size(start, first); k < min_size(start + weights, end); k++)
            out[(k - first) * stride] = block[k - start];
    }
}
