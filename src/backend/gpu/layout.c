#include "backend/gpu/layout.h"

/* CUDA's quantized kernels read whole runs of this many weights, past a matrix's last row too. */
#define READ_AHEAD_COLUMNS 512

/* The least size of a delta net's head that every back end has a kernel for. */
#define STATE_DIM_MIN 32

/* ggml keeps each scale inside the block of values that it scales. */
static BlockFormat format_of(GpuType type) {
    switch (type) {
    case GPU_BF16:
    case GPU_F16: return (BlockFormat){.weights = 1, .bytes = 2};
    case GPU_F32: return (BlockFormat){.weights = 1, .bytes = 4};
    case GPU_NVFP4: return (BlockFormat){.weights = 64, .bytes = 36};
    default: return block_formats[type];
    }
}

static size_t bytes_of(GpuType type, size_t values) {
    BlockFormat format = format_of(type);
    return mul_sat(divide_up(values, format.weights), format.bytes);
}

static GpuType plain_type(DType dtype) {
    if (dtype == DTYPE_F32) return GPU_F32;
    return dtype == DTYPE_BF16 ? GPU_BF16 : GPU_F16;
}

static void add_part(GpuMatrix *matrix, GpuType type, uint32_t rows, uint32_t columns,
                     uint32_t depth) {
    const GpuPart *last = matrix->part_count ? &matrix->parts[matrix->part_count - 1] : NULL;
    uint32_t block = format_of(type).weights;

    GpuPart part = {
        .type = type,
        .first_row = last ? last->first_row + last->rows : 0,
        .rows = rows,
        .columns = (uint32_t)round_up(columns, block),
        .depth = depth,
        .row_bytes = bytes_of(type, columns),
        .offset = matrix->bytes,
    };
    matrix->parts[matrix->part_count++] = part;

    size_t bytes = mul_sat((size_t)rows * depth, part.row_bytes);
    if (block > 1)
        bytes =
            add_sat(bytes, bytes_of(type, round_up(columns, READ_AHEAD_COLUMNS)) - part.row_bytes);
    matrix->bytes = add_sat(matrix->bytes, round_up(bytes, GPU_ALIGN));
}

/* Blocks run along a row, so they cannot be transposed. */
static GpuMatrix expansion_matrix(Tensor tensor) {
    HeadRows head = tensor.head_rows;
    GpuType type = tensor.encoding == ENCODING_PLAIN ? plain_type(tensor.dtype) : GPU_F16;
    uint32_t head_count = tensor.rows / (head.keys + head.values);

    GpuMatrix matrix = {0};
    add_part(&matrix, type, tensor.columns, head.keys, head_count);
    add_part(&matrix, type, head.values, tensor.columns, head_count);
    return matrix;
}

GpuMatrix gpu_matrix(Tensor tensor) {
    if (tensor.head_rows.keys > 0) return expansion_matrix(tensor);

    GpuMatrix matrix = {0};
    uint32_t depth = max_u32(tensor.stack_count, 1);

    if (tensor.encoding == ENCODING_PLAIN) {
        add_part(&matrix, plain_type(tensor.dtype), tensor.rows, tensor.columns, depth);
    } else if (tensor.encoding == ENCODING_NVFP4) {
        add_part(&matrix, GPU_NVFP4, tensor.rows, tensor.columns, depth);
        matrix.scales_offset = matrix.bytes;
        matrix.bytes = add_sat(matrix.bytes, (size_t)tensor.rows * depth * sizeof(float));
    } else {
        for (size_t i = 0; i < BLOCK_RUNS_MAX && tensor.runs[i].rows > 0; i++)
            add_part(&matrix, tensor.runs[i].type, tensor.runs[i].rows, tensor.columns, depth);
    }
    return matrix;
}

size_t gpu_cached_bytes(size_t dim, bool is_fp8) {
    return bytes_of(is_fp8 ? (GpuType)BLOCK_Q8_0 : GPU_F16, dim);
}

static void cut_chunks(GpuRegion *region, size_t start, size_t end) {
    GpuChunk *last = &region->chunks[region->chunk_count ? region->chunk_count - 1 : 0];
    bool is_full = end - last->start > region->chunk_bytes_max && start >= last->end;

    if (region->chunk_count == 0 || (is_full && region->chunk_count < GPU_CHUNKS_MAX))
        region->chunks[region->chunk_count++] = (GpuChunk){start, end, NULL};
    else
        last->end = max_size(last->end, end);
}

/* Gives `tensor` its place. */
static Tensor take(Arena *arena, Tensor tensor, size_t bytes) {
    tensor.data = arena->base;
    tensor.offset = round_up(arena->used, GPU_ALIGN);
    arena->used = add_sat(tensor.offset, round_up(bytes, GPU_ALIGN));
    if (arena_is_measuring(arena)) return tensor;

    CHECK(arena->used <= arena->size);
    if (bytes > 0) cut_chunks(tensor.data, tensor.offset, arena->used);
    return tensor;
}

static BlockType block_type_of(MatrixSpec spec) {
    if (spec.encoding == ENCODING_MXFP4) return BLOCK_MXFP4;
    if (spec.encoding == ENCODING_INT4_GROUPS) return spec.has_zeros ? BLOCK_Q4_1 : BLOCK_Q4_0;
    return BLOCK_Q8_0;
}

static Tensor take_matrices(Arena *arena, MatrixSpec spec, uint32_t count) {
    Tensor matrix = {
        .dtype = spec.dtype,
        .encoding = spec.encoding,
        .runs = {{block_type_of(spec), spec.rows}},
        .rows = spec.rows,
        .columns = spec.columns,
        .gated = spec.gated,
        .interleaved = spec.interleaved,
        .head_rows = spec.head_rows,
        .stack_count = (uint16_t)count,
    };
    if (spec.encoding == ENCODING_BLOCKS) memcpy(matrix.runs, spec.runs, sizeof matrix.runs);
    return take(arena, matrix, gpu_matrix(matrix).bytes);
}

Tensor gpu_take_matrix(Arena *arena, MatrixSpec spec) {
    return take_matrices(arena, spec, 1);
}

Linear gpu_take_stack(Arena *arena, MatrixSpec spec, uint32_t count, bool has_bias) {
    Linear stack = {.weight = take_matrices(arena, spec, count)};
    if (has_bias) stack.bias = tensor_first_rows(gpu_take_rows(arena, count, spec.rows), 1);
    return stack;
}

Tensor gpu_take_rows(Arena *arena, uint32_t rows, uint32_t columns) {
    Tensor tensor = {.dtype = DTYPE_F32, .rows = rows, .columns = columns};
    return take(arena, tensor, mul_sat(rows, columns * sizeof(float)));
}

Tensor gpu_take_vector(Arena *arena, uint32_t columns) {
    return gpu_take_rows(arena, 1, columns);
}

Tensor gpu_take_store(Arena *arena, uint32_t rows, size_t row_bytes) {
    Tensor store = {.rows = rows, .stride = round_up(row_bytes, ARENA_ALIGN)};
    return take(arena, store, mul_sat(rows, store.stride));
}

Tensor gpu_take_fp8_store(Arena *arena, uint32_t rows, size_t row_bytes) {
    return gpu_take_store(arena, rows, gpu_cached_bytes(row_bytes, true));
}

/* Beyond the budget, room for the one temporary that a whole step's product needs. */
void gpu_take_workspace(Backend *backend, Arena *arena, const OpBounds *bounds) {
    GpuBackend *stage = (GpuBackend *)backend;
    size_t product = mul_sat(bounds->rows, bounds->linear_inputs * sizeof(uint16_t));

    stage->workspace = gpu_take_store(arena, 1, add_sat(stage->budget_bytes, product));
}

uint32_t gpu_pad(Padded what, uint32_t size) {
    uint32_t state_dim = STATE_DIM_MIN;

    switch (what) {
    case PADDED_PAGE_COUNT: return (uint32_t)round_up(size, GPU_PAGE_RUN);
    case PADDED_HEAD: return (uint32_t)round_up(size, block_formats[BLOCK_Q8_0].weights);

    /* Latents are copied singly, in 32-bit words, which an odd count of blocks would not fill. */
    case PADDED_LATENT:
        return (uint32_t)round_up(size, (size_t)2 * block_formats[BLOCK_Q8_0].weights);
    case PADDED_STATE: break;
    }

    while (state_dim < size) state_dim *= 2;
    return state_dim;
}
