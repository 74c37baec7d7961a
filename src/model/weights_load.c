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

static void advance(Loader *loader, size_t bytes) {
    loader->loaded_bytes += bytes;
    progress_report(loader->progress, "loading weights", loader->loaded_bytes,
                    loader->weights->stored_bytes);
}

static bool load_vector_piece(Loader *loader, const WeightSource *source, uint32_t first,
                              uint32_t count) {
    const StoredTensor *stored = source->parts.values;
    Arena staging = loader->staging;
    const void *piece =
        read_items(loader, &staging, stored, (size_t)source->index * source->count + first, count,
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

        uint32_t start = source->first + (side * source->count + first) / sides;
        backend->ops->write_vector(backend, source->target, start, count / sides, DTYPE_F32,
                                   values);
    }

    advance(loader, count * dtype_bytes(stored->dtype));
    return true;
}

static bool load_vector(Loader *loader, const WeightSource *source) {
    for (uint32_t first = 0; first < source->count; first += VECTOR_PIECE)
        if (!load_vector_piece(loader, source, first, min_u32(VECTOR_PIECE, source->count - first)))
            return false;
    return true;
}

/* A line is a row as it is stored, which is a column of a transposed matrix. */
static bool load_plain(Loader *loader, const WeightSource *source) {
    const StoredTensor *stored = source->parts.values;
    Backend *backend = loader->weights->backend;
    bool is_transposed = source->kind == SOURCE_COLUMNS;

    uint32_t lines = (uint32_t)stored->shape[stored->rank - 2];
    size_t line_bytes = stored->shape[stored->rank - 1] * dtype_bytes(stored->dtype);
    uint32_t piece_lines = (uint32_t)divide_up(PIECE_BYTES, line_bytes);

    if (is_transposed && source->target.encoding == ENCODING_BLOCKS)
        piece_lines =
            (uint32_t)round_up(piece_lines, block_formats[source->target.runs[0].type].weights);

    for (uint32_t line = 0; line < lines; line += piece_lines) {
        uint32_t count = min_u32(piece_lines, lines - line);
        Arena staging = loader->staging;
        const void *piece = read_items(loader, &staging, stored,
                                       (size_t)source->index * lines + line, count, line_bytes);
        if (!piece) return false;

        (is_transposed ? backend->ops->write_columns : backend->ops->write_matrix)(
            backend, source->target, source->first + line, count, stored->dtype, piece);
        advance(loader, count * line_bytes);
    }
    return true;
}

/* Gives each of `count` rows its own copy of the floats that scale it. NULL on a fault. */
static const float *read_scales(Loader *loader, Arena *staging, const WeightSource *source,
                                uint32_t first, uint32_t count) {
    const StoredTensor *stored = source->parts.scales;
    size_t width = encoding_scale_count(source->target.encoding, source->target.columns);

    size_t rows_sharing = stored_element_count(stored) == 1 ? source->count : 1;
    if (source->target.encoding == ENCODING_FP8_BLOCKS) rows_sharing = FP8_BLOCK;

    size_t first_line = first / rows_sharing;
    size_t line_count = divide_up(first + count, rows_sharing) - first_line;
    const void *lines = read_items(loader, staging, stored, first_line, line_count,
                                   width * dtype_bytes(stored->dtype));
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

static bool load_quantized(Loader *loader, const WeightSource *source) {
    StoredParts parts = source->parts;
    Backend *backend = loader->weights->backend;
    Tensor target = source->target;

    size_t group = encoding_fp4_group(target.encoding);
    size_t code_bytes = group > 0 ? target.columns / 2 : target.columns;
    if (target.encoding == ENCODING_BLOCKS)
        code_bytes = stored_bytes_of(parts.values, target.columns);
    size_t group_count = group > 0 ? target.columns / group : 0;

    /* A row's floats are staged twice: as stored, and as F32. */
    size_t float_bytes = 2 * sizeof(float) * encoding_scale_count(target.encoding, target.columns);
    uint32_t piece_rows = (uint32_t)divide_up(PIECE_BYTES, code_bytes + group_count + float_bytes);

    for (uint32_t row = 0; row < source->count; row += piece_rows) {
        uint32_t count = min_u32(piece_rows, source->count - row);
        size_t stored_row = (size_t)source->index * source->count + row;
        Arena staging = loader->staging;

        QuantizedRows rows = {
            .codes = read_items(loader, &staging, parts.values, stored_row, count, code_bytes)};
        if (!rows.codes) return false;

        if (parts.group_scales) {
            rows.group_scales =
                read_items(loader, &staging, parts.group_scales, stored_row, count, group_count);
            if (!rows.group_scales) return false;
        }
        if (parts.scales) {
            rows.scales = read_scales(loader, &staging, source, row, count);
            if (!rows.scales) return false;
        }

        backend->ops->write_quantized(backend, target, source->first + row, count, rows);
        advance(loader, count * (code_bytes + group_count));
    }

    if (parts.scales) advance(loader, parts.scales->bytes);
    return true;
}

static bool load_source(Loader *loader, const WeightSource *source) {
    if (source->kind != SOURCE_ROWS && source->kind != SOURCE_COLUMNS)
        return load_vector(loader, source);

    /* The back end quantizes plain numbers that are written to a matrix of blocks. */
    if (source->parts.values->dtype != DTYPE_OTHER) return load_plain(loader, source);
    return load_quantized(loader, source);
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
        if (!load_source(&loader, source)) return false;
    return true;
}
