#include "model/weights_stored.h"

/* A transposed matrix is staged a block of columns at a time, with all its rows. */
#define TRANSPOSED_ROWS_MAX 65536

/* After a fault the layout goes on as it does without headers. */
static bool is_estimating(const Weights *weights) {
    return weights->failed || checkpoint_tensor_count(weights->checkpoint) == 0;
}

static void record(Weights *weights, WeightSource source) {
    WeightSource *kept = arena_keep(weights->table, &source, sizeof source);
    if (!kept) return;

    if (weights->last)
        weights->last->next = kept;
    else
        weights->first = kept;
    weights->last = kept;
}

static Slice or_all(Slice slice, uint32_t size) {
    return slice.count > 0 ? slice : (Slice){.count = size};
}

/* From one of a tensor's `stack_count` rows. */
static void record_vector(Weights *weights, Name name, uint32_t stack_count, WeightSource source) {
    DType dtype = weights->shape->dtype;

    if (!is_estimating(weights)) {
        source.parts.values = stored_find_vector(
            weights, name.text, (uint64_t)stack_count * source.row_count, &weights->error);
        weights->failed = !source.parts.values;
        if (source.parts.values) dtype = source.parts.values->dtype;
    }

    weights->stored_bytes += slice_total(source.rows, source.row_count) * dtype_bytes(dtype);
    record(weights, source);
}

/* A matrix as config.json describes it. */
static StoredMatrix estimate(Weights *weights, const char *module, uint32_t rows, uint32_t columns,
                             bool is_convertible) {
    const Quantization *quantization = &weights->shape->quantization;
    MatrixSpec spec = {.dtype = weights->shape->dtype, .rows = rows, .columns = columns};

    if (is_convertible && quantization->encoding != ENCODING_PLAIN &&
        !quantization_ignores(quantization, module, &weights->ignored))
        spec.encoding = quantization->encoding;

    if (spec.encoding == ENCODING_INT4_GROUPS) {
        spec.group = quantization->group > 0 ? quantization->group : columns;
        spec.has_zeros = true;
    }
    return (StoredMatrix){.spec = spec, .bytes = matrix_spec_bytes(spec)};
}

static StoredMatrix find_part(Weights *weights, const char *module, uint32_t rows,
                              const LinearSpec *spec) {
    if (!is_estimating(weights)) {
        StoredMatrix matrix = {.spec = {.rows = rows, .columns = spec->inputs}};
        weights->failed = !stored_find_linear(weights, module, &matrix, &weights->error);
        if (!weights->failed) return matrix;
    }

    /* The MXFP4 method converts only stacked experts. */
    bool converts_linears = weights->shape->quantization.encoding != ENCODING_MXFP4;
    return estimate(weights, module, rows, spec->inputs, converts_linears && !spec->is_vocabulary);
}

static void refuse_unlike(Weights *weights, const char *prefix, const char *one,
                          const char *other) {
    if (weights->failed) return;

    weights->failed = true;
    error_set(&weights->error, ERROR_FAILED,
              "'%s%s' and '%s%s' are stored in different formats, and snug runs them as one "
              "matrix; choose a checkpoint that quantizes both alike",
              prefix, one, prefix, other);
}

static bool is_stored_alike(const MatrixSpec *one, const MatrixSpec *other) {
    return one->encoding == other->encoding &&
           (one->encoding != ENCODING_PLAIN || one->dtype == other->dtype) &&
           memcmp(one->runs, other->runs, sizeof one->runs) == 0;
}

static Linear take_from_stack(Weights *weights, MatrixSpec spec, bool has_bias) {
    ExpertStacks *stacks = &weights->stacks;

    if (stacks->index == 0) {
        stacks->specs[spec.gated] = spec;
        stacks->linears[spec.gated] =
            weights->backend->ops->take_stack(weights->memory, spec, stacks->count, has_bias);
    } else if (!weights->failed && !is_stored_alike(&spec, &stacks->specs[spec.gated])) {
        weights->failed = true;
        error_set(&weights->error, ERROR_FAILED,
                  "the experts of one layer are stored in different formats, and a GPU holds them "
                  "as one tensor; pass --device cpu, or choose another checkpoint");
    }

    Linear linear = stacks->linears[spec.gated];
    linear.weight.stack_index = linear.bias.stack_index = (uint16_t)stacks->index;
    return linear;
}

static MatrixSpec requantize(MatrixSpec spec, BlockType type) {
    if (spec.encoding == ENCODING_PLAIN && type != BLOCK_NONE &&
        spec.columns % block_formats[type].weights == 0) {
        spec.encoding = ENCODING_BLOCKS;
        spec.runs[0] = (BlockRun){.type = type, .rows = spec.rows};
    }
    return spec;
}

static Linear take_linear(Weights *weights, MatrixSpec spec, bool has_bias) {
    const BackendOps *ops = weights->backend->ops;
    weights->products += (uint64_t)spec.rows * spec.columns;

    if (weights->stacks.count > 0 && ops->take_stack)
        return take_from_stack(weights, spec, has_bias);

    Linear linear = {.weight = ops->take_matrix(weights->memory, spec)};
    if (has_bias) linear.bias = ops->take_vector(weights->memory, spec.rows);
    return linear;
}

/* Rounding costs most in the vocabulary, and in a router, where it changes which experts run. */
static BlockType requantized_type(const Weights *weights, const LinearSpec *spec) {
    if (weights->requantized == BLOCK_NONE || spec->is_router) return BLOCK_NONE;
    return spec->is_vocabulary ? BLOCK_Q8_0 : weights->requantized;
}

/* The last run grows if it is of this type. */
static void add_run(MatrixSpec *spec, BlockType type, uint32_t rows) {
    BlockRun *run = spec->runs;
    while (run->rows > 0) run++;

    if (run > spec->runs && run[-1].type == type) run--;
    *run = (BlockRun){.type = type, .rows = run->rows + rows};
}

/* A plain part beside blocks is quantized as it loads, to the finest of their types. */
static BlockType run_type(const StoredMatrix *stored) {
    const StoredTensor *values = stored->parts.values;
    return values && values->block != BLOCK_NONE ? values->block : BLOCK_Q8_0;
}

/* The one matrix that holds a rank's rows of every part. */
static MatrixSpec fuse(Weights *weights, const char *prefix, const LinearSpec *spec,
                       const StoredMatrix *stored, size_t count) {
    MatrixSpec fused = stored[0].spec;
    fused.rows = 0;
    fused.gated = spec->gated;
    fused.head_rows = spec->head_rows;

    for (size_t i = 0; i < count; i++)
        if (stored[i].spec.encoding == ENCODING_BLOCKS) fused.encoding = ENCODING_BLOCKS;

    for (size_t i = 0; i < count; i++) {
        Projection part = spec->parts[i];
        uint32_t rows = slice_total(or_all(part.held, part.outputs), part.outputs);

        if (fused.encoding == ENCODING_BLOCKS)
            add_run(&fused, run_type(&stored[i]), rows);
        else if (stored[i].spec.encoding != fused.encoding)
            refuse_unlike(weights, prefix, spec->parts[0].name, part.name);

        /* Parts of unlike types meet in F32, which holds them all. */
        if (stored[i].spec.dtype != fused.dtype) fused.dtype = DTYPE_F32;

        if (fused.rows % PART_ALIGNMENT != 0) fused.ragged = true;
        if (fused.encoding == ENCODING_FP8_BLOCKS && part.held.first % PART_ALIGNMENT != 0)
            fused.ragged = true;
        fused.rows += rows;
    }

    /* The second half of a gated matrix is aligned afresh, which suits only two whole parts. */
    if (spec->gated) fused.ragged = count != 2;
    return fused;
}

/* The inputs that share a scale. */
static uint32_t block_inputs(const MatrixSpec *spec) {
    if (spec->encoding == ENCODING_FP8_BLOCKS) return FP8_BLOCK;

    uint32_t inputs = max_u32(encoding_fp4_group(spec->encoding), 1);
    for (size_t i = 0; i < BLOCK_RUNS_MAX && spec->runs[i].rows > 0; i++)
        inputs = max_u32(inputs, block_formats[spec->runs[i].type].weights);
    return inputs;
}

static void record_rows(Weights *weights, WeightSource source, const StoredMatrix *stored) {
    double rows = slice_total(source.rows, source.row_count) / (double)source.row_count;
    double columns = slice_total(source.columns, source.column_count) / (double)source.column_count;
    weights->stored_bytes += (uint64_t)((double)stored->bytes * rows * columns);

    source.kind = SOURCE_ROWS;
    source.parts = stored->parts;
    source.scale_divides = stored->scale_divides;
    record(weights, source);
}

Linear weights_linear(Weights *weights, const char *prefix, LinearSpec spec) {
    StoredMatrix stored[COUNT(spec.parts)] = {0};
    Name modules[COUNT(spec.parts)];
    size_t count = 0;

    for (; count < COUNT(spec.parts) && spec.parts[count].name; count++) {
        modules[count] = name_join(prefix, spec.parts[count].name);
        stored[count] = find_part(weights, modules[count].text, spec.parts[count].outputs, &spec);
    }

    MatrixSpec fused =
        requantize(fuse(weights, prefix, &spec, stored, count), requantized_type(weights, &spec));
    Slice inputs = or_all(spec.held_inputs, spec.inputs);
    Slice columns = slice_widened(inputs, spec.inputs, block_inputs(&fused));
    fused.columns = slice_total(columns, spec.inputs);

    bool has_bias = spec.has_bias && (spec.held_inputs.count == 0 || weights->share.index == 0);
    Linear linear = take_linear(weights, fused, has_bias);
    linear.input_offset = inputs.first - columns.first;

    for (uint32_t i = 0, first = 0; i < count; i++) {
        uint32_t outputs = spec.parts[i].outputs;
        WeightSource source = {.row_count = outputs,
                               .column_count = spec.inputs,
                               .rows = or_all(spec.parts[i].held, outputs),
                               .columns = columns,
                               .target = linear.weight,
                               .first = first};
        record_rows(weights, source, &stored[i]);
        first += slice_total(source.rows, outputs);

        source.kind = SOURCE_VECTOR;
        source.target = linear.bias;
        if (has_bias) record_vector(weights, name_join(modules[i].text, ".bias"), 1, source);
    }
    return linear;
}

static StoredMatrix find_stack(Weights *weights, const char *name, StackSpec spec) {
    if (!is_estimating(weights)) {
        StoredMatrix matrix = {.spec = {.rows = spec.outputs, .columns = spec.inputs}};
        weights->failed = !stored_find_stack(weights, name, spec, &matrix, &weights->error);
        if (!weights->failed) return matrix;
    }
    return estimate(weights, name, spec.outputs, spec.inputs, true);
}

Linear weights_stacked(Weights *weights, const char *prefix, StackSpec spec, uint32_t index) {
    CHECK(index < spec.count && (spec.gated || !spec.interleaved));

    Name name = name_join(prefix, spec.name);
    StoredMatrix stored = find_stack(weights, name.text, spec);
    weights->stored_bytes += stored.bytes;

    stored.spec.gated = spec.gated;
    stored.spec.interleaved = spec.interleaved;

    bool is_transposed = spec.transposed && stored.spec.encoding == ENCODING_PLAIN;
    bool stays_plain = is_transposed && spec.outputs > TRANSPOSED_ROWS_MAX;
    if (!stays_plain) stored.spec = requantize(stored.spec, weights->requantized);
    Linear linear = take_linear(weights, stored.spec, spec.has_bias);

    record(weights, (WeightSource){.kind = is_transposed ? SOURCE_COLUMNS : SOURCE_ROWS,
                                   .parts = stored.parts,
                                   .index = index,
                                   .row_count = spec.outputs,
                                   .column_count = spec.inputs,
                                   .rows = {.count = spec.outputs},
                                   .columns = {.count = spec.inputs},
                                   .target = linear.weight});
    if (!spec.has_bias) return linear;

    WeightSource bias = {.kind = spec.interleaved ? SOURCE_VECTOR_INTERLEAVED : SOURCE_VECTOR,
                         .index = index,
                         .row_count = spec.outputs,
                         .rows = {.count = spec.outputs},
                         .target = linear.bias};
    record_vector(weights, name_join(name.text, "_bias"), spec.count, bias);
    return linear;
}

static Tensor take_vector(Weights *weights, Name name, uint32_t count, SourceKind kind) {
    Tensor vector = weights->backend->ops->take_vector(weights->memory, count);
    WeightSource source = {
        .kind = kind, .row_count = count, .rows = {.count = count}, .target = vector};

    record_vector(weights, name, 1, source);
    return vector;
}

Norm weights_norm(Weights *weights, const char *prefix, const char *name, uint32_t width) {
    SourceKind kind = weights->shape->norms_add_one ? SOURCE_VECTOR_PLUS_ONE : SOURCE_VECTOR;
    Name whole = name_join(name_join(prefix, name).text, ".weight");
    return (Norm){take_vector(weights, whole, width, kind), weights->shape->norm_epsilon};
}

Tensor weights_vector(Weights *weights, const char *prefix, const char *name, uint32_t count) {
    return take_vector(weights, name_join(prefix, name), count, SOURCE_VECTOR);
}

Tensor weights_vector_slices(Weights *weights, const char *prefix, const char *name, uint32_t count,
                             const Slice *slices, size_t slice_count) {
    uint32_t held = 0;
    for (size_t i = 0; i < slice_count; i++) held += slice_total(slices[i], count);

    WeightSource source = {.kind = SOURCE_VECTOR, .row_count = count};
    source.target = weights->backend->ops->take_vector(weights->memory, held);

    for (size_t i = 0; i < slice_count; i++) {
        source.rows = slices[i];
        record_vector(weights, name_join(prefix, name), 1, source);
        source.first += slice_total(slices[i], count);
    }
    return source.target;
}
