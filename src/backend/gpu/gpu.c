#include "backend/gpu/gpu.h"

/* The strictest that ggml's back ends ask of a tensor's offset. */
#define TENSOR_ALIGN 256

/* CUDA's quantized kernels read whole runs of this many weights, past a matrix's last row too. */
#define READ_AHEAD_COLUMNS 512

/* A budget for what ops need between their input and output. A back end splits a step to fit it. */
#define WORKSPACE_BASE_BYTES (256 * MIB)

/* ggml keeps each scale inside the block of values that it scales. */
typedef struct GgmlType {
    uint32_t values;
    size_t bytes;
} GgmlType;

static const GgmlType q8_0 = {32, 34};
static const GgmlType q4_0 = {32, 18};
static const GgmlType q4_1 = {32, 20};
static const GgmlType mxfp4 = {32, 17};
static const GgmlType nvfp4 = {64, 36};

static GgmlType ggml_type_of(MatrixSpec spec) {
    switch (spec.encoding) {
    case ENCODING_BLOCKS:
        return (GgmlType){block_formats[spec.runs[0].type].weights,
                          block_formats[spec.runs[0].type].bytes};
    case ENCODING_PLAIN: break;
    case ENCODING_FP8_ROWS:
    case ENCODING_FP8_BLOCKS: return q8_0;
    case ENCODING_MXFP4: return mxfp4;
    case ENCODING_NVFP4: return nvfp4;
    case ENCODING_INT4_GROUPS: return spec.has_zeros ? q4_1 : q4_0;
    }
    return (GgmlType){1, dtype_bytes(spec.dtype)};
}

static size_t bytes_of(GgmlType type, size_t values) {
    return mul_sat(divide_up(values, type.values), type.bytes);
}

static void *take_bytes(Arena *arena, size_t bytes) {
    return arena_take(arena, 1, round_up(bytes, TENSOR_ALIGN));
}

static Tensor take_matrix(Arena *arena, MatrixSpec spec) {
    GgmlType type = ggml_type_of(spec);
    size_t row_bytes = bytes_of(type, spec.columns);
    size_t last_row_bytes =
        type.values > 1 ? bytes_of(type, round_up(spec.columns, READ_AHEAD_COLUMNS)) : row_bytes;

    return (Tensor){
        .data = take_bytes(arena, spec.rows * row_bytes + (last_row_bytes - row_bytes)),
        .dtype = spec.dtype,
        .encoding = spec.encoding,
        .rows = spec.rows,
        .columns = spec.columns,
        .gated = spec.gated,
    };
}

static Tensor take_rows(Arena *arena, uint32_t rows, uint32_t columns) {
    void *data = take_bytes(arena, mul_sat(rows, columns * sizeof(float)));
    return (Tensor){.data = data, .dtype = DTYPE_F32, .rows = rows, .columns = columns};
}

static Tensor take_vector(Arena *arena, uint32_t columns) {
    return take_rows(arena, 1, columns);
}

static Tensor take_store(Arena *arena, uint32_t rows, size_t row_bytes) {
    void *data = take_bytes(arena, mul_sat(rows, row_bytes));
    return (Tensor){.data = data, .rows = rows, .stride = row_bytes};
}

/* ggml has no FP8, so each byte that a layer asks for is a value of Q8_0. */
static Tensor take_fp8_store(Arena *arena, uint32_t rows, size_t row_bytes) {
    return take_store(arena, rows, bytes_of(q8_0, row_bytes));
}

/* A product converts its input to the type of its kernel, which is at most 16 bits wide. */
static void take_workspace(Backend *backend, Arena *arena, const OpBounds *bounds) {
    (void)backend;
    size_t converted = mul_sat(bounds->rows, bounds->linear_inputs * sizeof(uint16_t));
    take_bytes(arena, add_sat(WORKSPACE_BASE_BYTES, converted));
}

static const BackendOps gpu_ops = {
    .take_matrix = take_matrix,
    .take_vector = take_vector,
    .take_rows = take_rows,
    .take_store = take_store,
    .take_fp8_store = take_fp8_store,
    .take_workspace = take_workspace,
};

Backend *gpu_layout_backend(void) {
    static Backend backend = {&gpu_ops};
    return &backend;
}
