/* Converts weights to ggml's types, a piece at a time, and sends them to the device. */
#include "backend/ggml/ops.h"
#include "base/fp8.h"

/* Drivers stage a copy of each write, so this bounds what they keep. */
#define PIECE_BYTES (2 * MIB)

#define NVFP4_BLOCK 64

/* Rows as the loader gives them: `values` of `dtype`, or else quantized. */
typedef struct Source {
    Tensor matrix;
    DType dtype;
    const uint8_t *values;
    QuantizedRows quantized;
} Source;

typedef struct Writer {
    Source source;
    GpuMatrix layout;
    float *floats; /* One row, padded with zeros. */
    uint8_t *row;  /* One row of any type. */
    uint8_t *piece;
} Writer;

static Writer writer_for(Backend *backend, Source source) {
    Arena staging = graph_staging(backend);
    size_t columns = round_up(source.matrix.columns, NVFP4_BLOCK);

    Writer writer = {source, .layout = gpu_matrix(source.matrix)};
    writer.floats =
        memset(arena_take(&staging, columns, sizeof(float)), 0, columns * sizeof(float));
    writer.row = arena_take(&staging, columns, sizeof(float));
    writer.piece = arena_take(&staging, 1, arena_room(&staging) / 2);
    return writer;
}

/* Checkpoints pair neighbours in a byte, and ggml a value with the one half a group later. */
static void pack_nibbles(uint8_t *out, const uint8_t *codes, size_t group) {
    for (size_t i = 0, half = group / 2; i < half; i++) {
        uint8_t low = codes[i / 2] >> (i % 2 * 4) & 0xF;
        uint8_t high = codes[(i + half) / 2] >> (i % 2 * 4) & 0xF;
        out[i] = (uint8_t)(low | high << 4);
    }
}

/* A block is its groups' scales, and then their codes. */
static void pack_fp4(const Source *source, size_t row, uint8_t *out) {
    size_t group = encoding_fp4_group(source->matrix.encoding);
    size_t block_groups = group == NVFP4_GROUP ? NVFP4_BLOCK / NVFP4_GROUP : 1;
    size_t block_bytes = block_groups * (1 + group / 2);
    size_t count = source->matrix.columns / group;

    CHECK(source->quantized.codes && source->quantized.group_scales);
    memset(out, 0, divide_up(count, block_groups) * block_bytes);
    for (size_t i = 0; i < count; i++) {
        uint8_t *block = out + i / block_groups * block_bytes;
        size_t place = i % block_groups;

        block[place] = source->quantized.group_scales[row * count + i];
        pack_nibbles(block + block_groups + place * group / 2,
                     source->quantized.codes + (row * count + i) * group / 2, group);
    }
}

/* The type that holds the source's rows from `first` on as they are, or GGML_TYPE_COUNT. */
static enum ggml_type stored_type(const Source *source, uint32_t first) {
    Tensor matrix = source->matrix;
    if (source->values && source->dtype == DTYPE_F32) return GGML_TYPE_F32;
    if (source->values) return source->dtype == DTYPE_BF16 ? GGML_TYPE_BF16 : GGML_TYPE_F16;

    if (matrix.encoding == ENCODING_NVFP4) return GGML_TYPE_NVFP4;
    if (matrix.encoding != ENCODING_MXFP4 && matrix.encoding != ENCODING_BLOCKS)
        return GGML_TYPE_COUNT;

    const BlockRun *run = matrix.runs;
    for (; first >= run->rows; run++) first -= run->rows;
    return device_type(run->type);
}

static void copy_stored(const Source *source, enum ggml_type type, size_t row, uint8_t *out) {
    if (!source->values && encoding_fp4_group(source->matrix.encoding) > 0) {
        pack_fp4(source, row, out);
        return;
    }

    size_t bytes = ggml_row_size(type, source->matrix.columns);
    const uint8_t *rows = source->values ? source->values : source->quantized.codes;
    CHECK(rows);
    memcpy(out, rows + row * bytes, bytes);
}

static void widen(const Writer *writer, enum ggml_type stored, size_t row) {
    const Source *source = &writer->source;
    size_t columns = source->matrix.columns;
    size_t scale_count = encoding_scale_count(source->matrix.encoding, (uint32_t)columns);
    float *floats = writer->floats;

    if (source->values) {
        for (size_t i = 0; i < columns; i++)
            floats[i] = dtype_load(source->dtype, source->values, row * columns + i);
        return;
    }

    CHECK(source->quantized.codes && (scale_count == 0 || source->quantized.scales));
    if (stored == GGML_TYPE_COUNT) {
        for (size_t i = 0; i < columns; i++)
            floats[i] = fp8_to_float(source->quantized.codes[row * columns + i]);
    } else {
        copy_stored(source, stored, row, writer->row);
        ggml_get_type_traits(stored)->to_float(
            writer->row, floats, (int64_t)round_up(columns, (size_t)ggml_blck_size(stored)));
    }

    for (size_t i = 0; scale_count > 0 && i < columns; i++)
        floats[i] *=
            source->quantized.scales[row * scale_count + (scale_count > 1) * i / FP8_BLOCK];
}

/* One of the source's rows, which begin at `first`, as `type`. */
static void convert(const Writer *writer, uint32_t first, size_t row, enum ggml_type type,
                    uint8_t *out) {
    enum ggml_type stored = stored_type(&writer->source, first);
    if (stored == type) {
        copy_stored(&writer->source, stored, row, out);
        return;
    }

    size_t columns = round_up(writer->source.matrix.columns, (size_t)ggml_blck_size(type));
    widen(writer, stored, row);
    ggml_quantize_chunk(type, writer->floats, out, 0, 1, (int64_t)columns, NULL);
}

/* Some of the source's rows, and the consecutive places that they go to. */
typedef struct Stretch {
    uint32_t first; /* Of the source, in the matrix. */
    uint32_t row;   /* In the source. */
    uint32_t step;
    uint32_t count;

    const GpuPart *part;
    uint32_t layer; /* The expert or the head. */
    uint32_t place;
} Stretch;

static void write_rows(const Writer *writer, Stretch stretch) {
    const GpuPart *part = stretch.part;
    Tensor matrix = writer->source.matrix;
    size_t first = (size_t)stretch.layer * part->rows + stretch.place;

    for (size_t i = 0; i < stretch.count; i++)
        convert(writer, stretch.first, stretch.row + i * stretch.step, device_type(part->type),
                writer->piece + i * part->row_bytes);
    device_write(matrix, part->offset + first * part->row_bytes, writer->piece,
                 stretch.count * part->row_bytes);
    if (writer->layout.scales_offset == 0) return;

    CHECK(writer->source.quantized.scales);
    float *scales = (float *)writer->piece;
    for (size_t i = 0; i < stretch.count; i++)
        scales[i] = writer->source.quantized.scales[stretch.row + i * stretch.step];
    device_write(matrix, writer->layout.scales_offset + first * sizeof *scales, scales,
                 stretch.count * sizeof *scales);
}

/* Each row becomes a column of the part. */
static void write_transposed(const Writer *writer, Stretch stretch) {
    const GpuPart *part = stretch.part;
    enum ggml_type type = device_type(part->type);
    size_t bytes = ggml_type_size(type);
    uint8_t *row = writer->piece + (size_t)part->rows * stretch.count * bytes;

    for (size_t i = 0; i < stretch.count; i++) {
        convert(writer, stretch.first, stretch.row + i, type, row);
        for (size_t k = 0; k < part->rows; k++)
            memcpy(writer->piece + (k * stretch.count + i) * bytes, row + k * bytes, bytes);
    }

    size_t offset = part->offset + (size_t)stretch.layer * part->rows * part->row_bytes;
    device_scatter(writer->source.matrix, offset + stretch.place * bytes, writer->piece,
                   stretch.count * bytes, part->rows, part->row_bytes);
}

static uint32_t gates_first(Tensor matrix, uint32_t row) {
    return matrix.interleaved ? row / 2 + row % 2 * (matrix.rows / 2) : row;
}

/* Finds where the stretch's first row goes, and cuts it short where the next would not follow. */
static Stretch locate(const Writer *writer, Stretch stretch) {
    Tensor matrix = writer->source.matrix;
    HeadRows head = matrix.head_rows;
    uint32_t row = stretch.first + stretch.row;
    uint32_t end = 0;
    stretch.part = writer->layout.parts;

    if (head.keys > 0) {
        stretch.layer = row / (head.keys + head.values);
        row %= head.keys + head.values;

        bool is_key = row < head.keys;
        stretch.part += !is_key;
        stretch.place = is_key ? row : row - head.keys;
        end = is_key ? head.keys : head.values;
    } else {
        row = gates_first(matrix, row);
        while (row >= stretch.part->first_row + stretch.part->rows) stretch.part++;

        stretch.layer = matrix.stack_index;
        stretch.place = row - stretch.part->first_row;
        end = stretch.part->rows;
    }

    uint32_t piece_rows = (uint32_t)divide_up(PIECE_BYTES, matrix.columns * sizeof(float));
    stretch.count = min_u32(min_u32(stretch.count, piece_rows), end - stretch.place);
    return stretch;
}

static void write_source(Backend *backend, Source source, uint32_t first, uint32_t count) {
    CHECK((size_t)first + count <= source.matrix.rows);
    Writer writer = writer_for(backend, source);
    uint32_t step = source.matrix.interleaved ? 2 : 1;

    for (uint32_t side = 0; side < step; side++) {
        for (uint32_t row = side; row < count;) {
            uint32_t left = (uint32_t)divide_up(count - row, step);
            Stretch stretch = locate(&writer, (Stretch){first, row, step, .count = left});

            bool is_key = source.matrix.head_rows.keys > 0 && stretch.part == writer.layout.parts;
            (is_key ? write_transposed : write_rows)(&writer, stretch);
            row += stretch.count * step;
        }
    }
}

void gpu_write_matrix(Backend *backend, Tensor matrix, uint32_t first, uint32_t count, DType dtype,
                      const void *values) {
    write_source(backend, (Source){matrix, dtype, .values = values}, first, count);
}

void gpu_write_quantized(Backend *backend, Tensor matrix, uint32_t first, uint32_t count,
                         QuantizedRows rows) {
    write_source(backend, (Source){matrix, .quantized = rows}, first, count);
}

void gpu_write_columns(Backend *backend, Tensor matrix, uint32_t first, uint32_t count, DType dtype,
                       const void *values) {
    GpuMatrix layout = gpu_matrix(matrix);
    CHECK((size_t)first + count <= matrix.columns && layout.part_count == 1);

    enum ggml_type type = device_type(layout.parts->type);
    size_t bytes = ggml_row_size(type, count);
    Arena staging = graph_staging(backend);
    float *floats = arena_take(&staging, count, sizeof *floats);
    uint8_t *piece = arena_take(&staging, matrix.rows, bytes);

    for (uint32_t row = 0; row < matrix.rows; row++) {
        for (size_t k = 0; k < count; k++)
            floats[k] = dtype_load(dtype, values, k * matrix.rows + row);
        ggml_quantize_chunk(type, floats, piece + gates_first(matrix, row) * bytes, 0, 1, count,
                            NULL);
    }

    size_t row_bytes = layout.parts->row_bytes;
    size_t offset =
        (size_t)matrix.stack_index * matrix.rows * row_bytes + ggml_row_size(type, first);
    device_scatter(matrix, offset, piece, bytes, matrix.rows, row_bytes);
}

void gpu_write_vector(Backend *backend, Tensor vector, uint32_t first, uint32_t count, DType dtype,
                      const void *values) {
    CHECK((size_t)first + count <= vector.columns);
    if (count == 0) return;

    Arena staging = graph_staging(backend);
    float *floats = arena_take(&staging, count, sizeof *floats);
    for (uint32_t i = 0; i < count; i++) floats[i] = dtype_load(dtype, values, i);

    size_t offset = ((size_t)vector.stack_index * vector.columns + first) * sizeof *floats;
    device_write(vector, offset, floats, count * sizeof *floats);
}
