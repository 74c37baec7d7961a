/* Streams the recorded tensors to the back end, a piece at a time. */
#include "model/weights_stored.h"

/* Small enough to still be in the cache when it is packed. */
#define PIECE_BYTES (2 * MIB)

/* Even, so that interleaved pairs stay together. */
#define VECTOR_PIECE 65536

typedef struct Loader {
    const Weights *weights;
    Arena staging;
    Progress progress;
    uint64_t loaded_bytes;
    Error *err;
} Loader;

/* Items `first` to `first + count` of a tensor, into `staging`. NULL on a fault. */
static void *read_items(Loader *loader, Arena *staging, const StoredTensor *stored, size_t first,
                        size_t count, size_t item_bytes) {
    const Weights *weights = loader->weights;
    void *items = arena_take(staging, count, item_bytes);
    if (!checkpoint_read(weights->checkpoint, stored, first * item_bytes, count * item_bytes, items,
                         loader->err))
        return NULL;
    return items;
}

/* So many of a row's columns take so many of a tensor's bytes. */
typedef struct Packing {
    size_t columns;
    size_t bytes;
} Packing;

static size_t packed_bytes(Packing packing, size_t columns) {
    return divide_up(columns, packing.columns) * packing.bytes;
}

/* The source's columns of some lines of a tensor, into `staging`. NULL on a fault. */
static void *read_lines(Loader *loader, Arena *staging, const WeightSource *source,
                        const StoredTensor *stored, size_t first, size_t count, Packing packing) {
    Slice columns = source->columns;
    StoredLines lines = {
        .count = count,
        .bytes = packed_bytes(packing, columns.count),
        .stride = packed_bytes(packing, source->column_count),
        .out_stride = packed_bytes(packing, source->target.columns),
    };
    uint8_t *out = arena_take(staging, count, lines.out_stride);

    for (size_t i = 0; i < slice_repeats(columns, source->column_count); i++) {
        size_t column = columns.first + i * columns.period;
        CHECK(column % packing.columns == 0 && (i + 1) * lines.bytes <= lines.out_stride);

        lines.offset = first * lines.stride + packed_bytes(packing, column);
        if (!checkpoint_read_lines(loader->weights->checkpoint, stored, lines,
                                   out + i * lines.bytes, loader->err))
            return NULL;
    }
    return out;
}

/* Of the stored tensor, counting through a stack. */
static size_t stored_row(const WeightSource *source, uint32_t row) {
    return (size_t)source->index * source->row_count + source->rows.first + row;
}

/* A share's total is an estimate, where scales do not divide as their weights do. */
static void advance(Loader *loader, size_t bytes) {
    loader->loaded_bytes = min_size(loader->loaded_bytes + bytes, loader->weights->stored_bytes);
    progress_report(loader->progress, "loading weights", loader->loaded_bytes,
                    loader->weights->stored_bytes);
}

static bool load_vector_piece(Loader *loader, const WeightSource *source, uint32_t first,
                              uint32_t count) {
    const StoredTensor *stored = source->parts.values;
    Arena staging = loader->staging;
    const void *piece = read_items(loader, &staging, stored, stored_row(source, first), count,
                                   dtype_bytes(stored->dtype));
    if (!piece) return false;

    Backend *backend = loader->weights->backend;
    float *values = arena_take(&staging, count, sizeof *values);
    uint32_t sides = source->kind == SOURCE_VECTOR_INTERLEAVED ? 2 : 1;

    for (uint32_t side = 0; side < sides; side++) {
        for (size_t i = 0; i < count / sides; i++) {
            values[i] = dtype_load(stored->dtype, piece, i * sides + side);
            if (source->kind == SOURCE_VECTOR_PLUS_ONE) values[i] += 1;
        }

        uint32_t start = source->first + (side * source->rows.count + first) / sides;
        backend->ops->write_vector(backend, source->target, start, count / sides, DTYPE_F32,
                                   values);
    }

    advance(loader, count * dtype_bytes(stored->dtype));
    return true;
}

static bool load_vector(Loader *loader, const WeightSource *source) {
    uint32_t count = source->rows.count;

    for (uint32_t first = 0; first < count; first += VECTOR_PIECE)
        if (!load_vector_piece(loader, source, first, min_u32(VECTOR_PIECE, count - first)))
            return false;
    return true;
}

static bool load_plain(Loader *loader, const WeightSource *source) {
    const StoredTensor *stored = source->parts.values;
    Backend *backend = loader->weights->backend;

    Packing packing = {1, dtype_bytes(stored->dtype)};
    size_t row_bytes = packed_bytes(packing, source->target.columns);
    uint32_t piece_rows = (uint32_t)divide_up(PIECE_BYTES, row_bytes);

    for (uint32_t row = 0; row < source->rows.count; row += piece_rows) {
        uint32_t count = min_u32(piece_rows, source->rows.count - row);
        Arena staging = loader->staging;
        const void *piece =
            read_lines(loader, &staging, source, stored, stored_row(source, row), count, packing);
        if (!piece) return false;

        backend->ops->write_matrix(backend, source->target, source->first + row, count,
                                   stored->dtype, piece);
        advance(loader, count * row_bytes);
    }
    return true;
}

/* Only experts are stored so, and a rank holds those whole. */
static bool load_transposed(Loader *loader, const WeightSource *source) {
    const StoredTensor *stored = source->parts.values;
    Backend *backend = loader->weights->backend;

    uint32_t columns = source->column_count;
    size_t column_bytes = source->row_count * dtype_bytes(stored->dtype);
    uint32_t piece_columns = (uint32_t)divide_up(PIECE_BYTES, column_bytes);

    if (source->target.encoding == ENCODING_BLOCKS)
        piece_columns =
            (uint32_t)round_up(piece_columns, block_formats[source->target.runs[0].type].weights);

    for (uint32_t column = 0; column < columns; column += piece_columns) {
        uint32_t count = min_u32(piece_columns, columns - column);
        Arena staging = loader->staging;
        const void *piece =
            read_items(loader, &staging, stored, (size_t)source->index * columns + column, count,
                       column_bytes);
        if (!piece) return false;

        backend->ops->write_columns(backend, source->target, column, count, stored->dtype, piece);
        advance(loader, count * column_bytes);
    }
    return true;
}

/* Gives each of `count` rows its own copy of the floats that scale it. NULL on a fault. */
static const float *read_scales(Loader *loader, Arena *staging, const WeightSource *source,
                                uint32_t first, uint32_t count) {
    const StoredTensor *stored = source->parts.scales;
    size_t width = encoding_scale_count(source->target.encoding, source->target.columns);

    size_t rows_sharing = stored_element_count(stored) == 1 ? source->row_count : 1;
    bool is_in_blocks = source->target.encoding == ENCODING_FP8_BLOCKS;
    if (is_in_blocks) rows_sharing = FP8_BLOCK;

    size_t first_line = first / rows_sharing;
    size_t line_count = divide_up(first + count, rows_sharing) - first_line;
    size_t bytes = dtype_bytes(stored->dtype);
    const void *lines = is_in_blocks
                            ? read_lines(loader, staging, source, stored, first_line, line_count,
                                         (Packing){FP8_BLOCK, bytes})
                            : read_items(loader, staging, stored, first_line, line_count, bytes);
    if (!lines) return NULL;

    float *scales = arena_take(staging, count, width * sizeof *scales);
    for (size_t row = 0; row < count; row++) {
        size_t line = (first + row) / rows_sharing - first_line;

        for (size_t k = 0; k < width; k++) {
            float scale = dtype_load(stored->dtype, lines, line * width + k);
            scales[row * width + k] = source->scale_divides ? 1 / scale : scale;
        }
    }
    return scales;
}

static Packing code_packing(const WeightSource *source) {
    Encoding encoding = source->target.encoding;
    if (encoding != ENCODING_BLOCKS) return (Packing){encoding_fp4_group(encoding) > 0 ? 2 : 1, 1};

    const BlockFormat *format = &block_formats[source->parts.values->block];
    return (Packing){format->weights, format->bytes};
}

static bool load_quantized(Loader *loader, const WeightSource *source) {
    StoredParts parts = source->parts;
    Backend *backend = loader->weights->backend;
    Tensor target = source->target;

    Packing codes = code_packing(source);
    Packing groups = {max_u32(encoding_fp4_group(target.encoding), 1), 1};
    size_t row_bytes = packed_bytes(codes, target.columns);
    if (parts.group_scales) row_bytes += packed_bytes(groups, target.columns);

    /* A row's floats are staged twice: as stored, and as F32. */
    size_t float_bytes = 2 * sizeof(float) * encoding_scale_count(target.encoding, target.columns);
    uint32_t piece_rows = (uint32_t)divide_up(PIECE_BYTES, row_bytes + float_bytes);

    for (uint32_t row = 0; row < source->rows.count; row += piece_rows) {
        uint32_t count = min_u32(piece_rows, source->rows.count - row);
        size_t line = stored_row(source, row);
        Arena staging = loader->staging;

        QuantizedRows rows = {
            .codes = read_lines(loader, &staging, source, parts.values, line, count, codes)};
        if (!rows.codes) return false;

        if (parts.group_scales) {
            rows.group_scales =
                read_lines(loader, &staging, source, parts.group_scales, line, count, groups);
            if (!rows.group_scales) return false;
        }
        if (parts.scales) {
            rows.scales = read_scales(loader, &staging, source, source->rows.first + row, count);
            if (!rows.scales) return false;
        }

        backend->ops->write_quantized(backend, target, source->first + row, count, rows);
        advance(loader, count * row_bytes);
    }

    if (parts.scales) advance(loader, parts.scales->bytes * source->rows.count / source->row_count);
    return true;
}

/* Its rows, without their repeats. */
static bool load_rows(Loader *loader, const WeightSource *source) {
    if (source->kind == SOURCE_COLUMNS) return load_transposed(loader, source);
    if (source->kind != SOURCE_ROWS) return load_vector(loader, source);

    /* The back end quantizes plain numbers that are written to a matrix of blocks. */
    if (source->parts.values->dtype != DTYPE_OTHER) return load_plain(loader, source);
    return load_quantized(loader, source);
}

static bool load_source(Loader *loader, WeightSource source) {
    for (uint32_t left = slice_repeats(source.rows, source.row_count); left > 0; left--) {
        if (!load_rows(loader, &source)) return false;

        source.rows.first += source.rows.period;
        source.first += source.rows.count;
    }
    return true;
}

bool weights_divide_frequencies(const Weights *weights, float *frequencies, uint32_t count,
                                Error *err) {
    if (!checkpoint_find(weights->checkpoint, ROPE_DIVISORS_NAME)) return true;

    float divisors[HEAD_DIM_MAX / 2];
    CHECK(count <= COUNT(divisors));

    const StoredTensor *stored = stored_find_vector(weights, ROPE_DIVISORS_NAME, count, err);
    if (!stored || !checkpoint_read(weights->checkpoint, stored, 0, stored->bytes, divisors, err))
        return false;

    for (uint32_t i = 0; i < count; i++) frequencies[i] /= dtype_load(stored->dtype, divisors, i);
    return true;
}

bool weights_load(const Weights *weights, Arena staging, Progress progress, Error *err) {
    const char *unservable = weights->shape->quantization.unservable;
    if (unservable)
        return fail(err, "%s checkpoints can be planned and not served; " CHOOSE_FORMAT,
                    unservable);

    Loader loader = {.weights = weights, .staging = staging, .progress = progress, .err = err};

    for (const WeightSource *source = weights->first; source; source = source->next)
        if (!load_source(&loader, *source)) return false;

    if (loader.loaded_bytes < weights->stored_bytes) advance(&loader, weights->stored_bytes);
    return true;
}
