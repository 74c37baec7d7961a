#include "model/weights.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"

/* Small enough to still be in the cache when it is packed. */
#define PIECE_BYTES (2 * MIB)

struct WeightSource {
    WeightSource *next;
    const StoredTensor *stored;
    Tensor target;
    uint32_t first; /* The row of a matrix, or the element of a vector, that it starts at. */
};

typedef struct Name {
    char text[160];
} Name;

static Name name_of(const char *prefix, const char *name, const char *suffix) {
    Name out;
    int length = snprintf(out.text, sizeof out.text, "%s%s%s", prefix, name, suffix);
    CHECK(length > 0 && (size_t)length < sizeof out.text);
    return out;
}

static Name shape_text(const uint64_t *shape, uint32_t rank) {
    Name out;
    Buffer buffer = buffer_over(out.text, sizeof out.text);
    for (uint32_t i = 0; i < rank; i++)
        buffer_format(&buffer, "%s%" PRIu64, i > 0 ? ", " : "", shape[i]);
    return out;
}

static bool check_stored(const StoredTensor *stored, const char *name, const uint64_t *shape,
                         uint32_t rank, Error *err) {
    if (!stored && strcmp(name, "lm_head.weight") == 0)
        return fail(err, "the tensor 'lm_head.weight' is missing; download the model again, or set "
                         "\"tie_word_embeddings\": true in config.json if it shares its embedding");
    if (!stored)
        return fail(err,
                    "the tensor '%s' is missing; download the model again, and check that "
                    "config.json belongs to these weights",
                    name);

    if (stored->dtype == DTYPE_OTHER)
        return fail(err, "the tensor '%s' is %s; choose the model's BF16, F16 or F32 checkpoint",
                    name, stored->dtype_name);

    if (stored->rank != rank || memcmp(stored->shape, shape, rank * sizeof *shape) != 0)
        return fail(err,
                    "the tensor '%s' has the shape [%s], and config.json implies [%s]; check that "
                    "config.json belongs to these weights",
                    name, shape_text(stored->shape, stored->rank).text,
                    shape_text(shape, rank).text);
    return true;
}

/* `columns` is 0 for a vector. NULL after a fault, and when planning from the config alone. */
static const StoredTensor *find(Weights *weights, Name name, uint32_t rows, uint32_t columns) {
    uint64_t shape[] = {rows, columns};
    size_t elements = (size_t)rows * max_u32(columns, 1);

    if (weights->failed || checkpoint_tensor_count(weights->checkpoint) == 0) {
        weights->stored_bytes += elements * dtype_bytes(weights->shape->dtype);
        return NULL;
    }

    const StoredTensor *stored = checkpoint_find(weights->checkpoint, name.text);
    weights->failed = !check_stored(stored, name.text, shape, columns > 0 ? 2 : 1, &weights->error);
    if (weights->failed) return NULL;

    weights->stored_bytes += stored->bytes;
    return stored;
}

static void record(Weights *weights, const StoredTensor *stored, Tensor target, uint32_t first) {
    WeightSource *source = arena_take(weights->table, 1, sizeof *source);
    if (!source) return;

    *source = (WeightSource){.stored = stored, .target = target, .first = first};
    if (weights->last)
        weights->last->next = source;
    else
        weights->first = source;
    weights->last = source;
}

Linear weights_linear(Weights *weights, const char *prefix, LinearSpec spec) {
    const StoredTensor *stored[COUNT(spec.parts)] = {0};
    DType dtype = weights->shape->dtype;
    uint32_t outputs = 0;
    size_t count = 0;

    for (; count < COUNT(spec.parts) && spec.parts[count].name; count++) {
        Projection part = spec.parts[count];
        outputs += share_in_units(part.outputs, part.unit, weights->share_count);

        stored[count] =
            find(weights, name_of(prefix, part.name, ".weight"), part.outputs, spec.inputs);
        if (!stored[count]) continue;

        /* Parts of unlike types meet in F32, which holds them all. */
        bool agrees = count == 0 || stored[count]->dtype == dtype;
        dtype = agrees ? stored[count]->dtype : DTYPE_F32;
    }

    const BackendOps *ops = weights->backend->ops;
    Linear linear = {0};
    linear.weight = ops->take_matrix(
        weights->memory,
        (MatrixSpec){.dtype = dtype,
                     .rows = outputs,
                     .columns = share_in_units(spec.inputs, spec.input_unit, weights->share_count),
                     .gated = spec.gated});
    if (spec.has_bias) linear.bias = ops->take_vector(weights->memory, outputs);

    uint32_t first = 0;
    for (size_t i = 0; i < count; i++) {
        Projection part = spec.parts[i];
        record(weights, stored[i], linear.weight, first);

        if (spec.has_bias)
            record(weights, find(weights, name_of(prefix, part.name, ".bias"), part.outputs, 0),
                   linear.bias, first);
        first += part.outputs;
    }
    return linear;
}

Norm weights_norm(Weights *weights, const char *prefix, const char *name, uint32_t width) {
    Tensor weight = weights->backend->ops->take_vector(weights->memory, width);
    record(weights, find(weights, name_of(prefix, name, ".weight"), width, 0), weight, 0);
    return (Norm){weight, weights->shape->norm_epsilon};
}

Tensor weights_vector(Weights *weights, const char *prefix, const char *name, uint32_t count) {
    Tensor vector = weights->backend->ops->take_vector(weights->memory, count);
    record(weights, find(weights, name_of(prefix, name, ""), count, 0), vector, 0);
    return vector;
}

typedef struct Loader {
    const Weights *weights;
    Arena staging;
    Progress progress;
    uint64_t loaded_bytes;
} Loader;

static bool load_source(Loader *loader, const WeightSource *source, Error *err) {
    const Weights *weights = loader->weights;
    const StoredTensor *stored = source->stored;
    const BackendOps *ops = weights->backend->ops;

    uint32_t rows = (uint32_t)stored->shape[0];
    size_t row_bytes = stored->bytes / rows;
    uint32_t piece_rows = (uint32_t)divide_up(PIECE_BYTES, row_bytes);

    Arena staging = loader->staging;
    void *piece = arena_take(&staging, piece_rows, row_bytes);

    for (uint32_t row = 0; row < rows; row += piece_rows) {
        uint32_t count = min_u32(piece_rows, rows - row);
        if (!checkpoint_read(weights->checkpoint, stored, row * row_bytes, count * row_bytes, piece,
                             err))
            return false;

        (stored->rank == 2 ? ops->write_matrix : ops->write_vector)(
            weights->backend, source->target, source->first + row, count, stored->dtype, piece);

        loader->loaded_bytes += count * row_bytes;
        progress_report(loader->progress, "loading weights", loader->loaded_bytes,
                        weights->stored_bytes);
    }
    return true;
}

bool weights_load(const Weights *weights, Arena staging, Progress progress, Error *err) {
    Loader loader = {.weights = weights, .staging = staging, .progress = progress};

    for (const WeightSource *source = weights->first; source; source = source->next)
        if (!load_source(&loader, source, err)) return false;
    return true;
}
