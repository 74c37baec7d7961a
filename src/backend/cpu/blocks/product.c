/* Feeds the integer matrix kernel. */
#include "backend/cpu/blocks/blocks.h"

/* A few rows use weights as fast as memory gives them, and do best fetching just ahead. */
#define STREAMING_LEAD (3 * KIB)

#define SHARED_PANEL_ROWS 16

bool blocks_take_binary(const BlockKernels *kernels, const Tensor *matrix) {
    for (size_t i = 0; kernels->to_binary_strips && i < BLOCK_RUNS_MAX; i++)
        if (block_formats[matrix->runs[i].type].factor_bits > 0) return true;
    return false;
}

/* Each tile fetches its share of the next slab, so that memory is read all the while. */
static void multiply_slab(const BlockKernels *kernels, BlockTile tile, size_t bytes) {
    uint32_t rows = tile.rows;
    uint32_t tile_count = (uint32_t)divide_up(rows, kernels->rows_max);
    tile.prefetch_step = divide_up(bytes, (size_t)tile_count * tile.strip_count);

    for (; tile_count > 0; tile_count--) {
        tile.rows = (uint32_t)divide_up(rows, tile_count);
        kernels->multiply(&tile);

        rows -= tile.rows;
        tile.input += tile.rows * tile.input_stride;
        tile.output += tile.rows * tile.output_stride;
        tile.prefetch_lead += tile.prefetch_step * tile.strip_count;
    }
}

static void multiply_sides(const Product *product, size_t group, const Side *const *sides, const Tile *whole) {
    const BlockKernels *kernels = product->kernels->blocks;
    const Tensor *matrix = product->matrix;
    const BlockFormat *format = sides[0]->format;
    SlabScales scales;

    BlockTile tile = {
        .format = format,
        .input = whole->input,
        .input_stride = whole->input_stride * dtype_bytes(DTYPE_STRIPS),
        .rows = whole->rows,
        .is_binary = product->is_binary,
        .scales = &scales,
        .output = whole->output,
        .output_stride = whole->output_stride,
        .accumulates = whole->accumulates,
    };
    const uint8_t *slabs[GROUP_PANELS] = {side_slab(matrix, sides[0], group, 0).bytes,
                                          side_slab(matrix, sides[1], group, 0).bytes};

    for (size_t column = 0; column < matrix->columns; column += BLOCK_SLAB_DEPTH) {
        size_t depth = min_size(BLOCK_SLAB_DEPTH, matrix->columns - column);
        size_t offset = slab_codes_offset(format, depth);
        size_t bytes = slab_bytes(format, depth);

        /* In a stream, reading the scales does its share of the fetching, or memory would idle. */
        bool streams = tile.rows <= TILE_STREAMING_ROWS;
        size_t lead = streams ? offset + STREAMING_LEAD : 0;
        size_t fetched = streams ? groups_in(format, depth) * CACHE_LINE : 0;

        for (size_t side = 0; side < GROUP_PANELS; side++) {
            kernels->read_scales(&scales, side, format, slabs[side], depth, slabs[side] + lead);
            tile.codes[side] = slabs[side] + offset;
            slabs[side] += bytes;
        }

        tile.strip_count = (uint32_t)(depth / STRIP_DEPTH);
        tile.prefetch_lead = streams ? STREAMING_LEAD + fetched : bytes - offset;
        multiply_slab(kernels, tile, bytes - fetched);

        tile.input += tile.strip_count * sizeof(InputStrip);
        tile.accumulates = true;
    }
}

/* One run's lanes of one panel, at the cost of a whole group. */
static void multiply_lanes(const Product *product, size_t group,
                           const Side *side, size_t column, size_t count, const Tile *whole) {
    for (uint32_t first = 0; first < whole->rows; first += SHARED_PANEL_ROWS) {
        float sums[SHARED_PANEL_ROWS][GROUP_WIDTH] = {0};
        float *out = whole->output + first * whole->output_stride + column;

        Tile tile = *whole;
        tile.input =
            (const uint8_t *)whole->input + first * whole->input_stride * dtype_bytes(DTYPE_STRIPS);
        tile.rows = min_u32(SHARED_PANEL_ROWS, whole->rows - first);
        tile.output = sums[0];
        tile.output_stride = GROUP_WIDTH;

        for (size_t row = 0; whole->accumulates && row < tile.rows; row++)
            memcpy(sums[row] + column, out + row * whole->output_stride, count * sizeof *out);

        multiply_sides(product, group, (const Side *[]){side, side}, &tile);

        for (size_t row = 0; row < tile.rows; row++)
            memcpy(out + row * whole->output_stride, sums[row] + column, count * sizeof *out);
    }
}

void blocks_multiply(const Product *product, uint32_t group, const Tile *whole) {
    const Runs *runs = &product->runs;
    size_t first = (size_t)group * PANEL_WIDTH;
    size_t end = first + PANEL_WIDTH;
    const Side *sides[GROUP_PANELS] = {runs_find(runs, 0, first), runs_find(runs, 1, first)};

    if (sides[0]->format == sides[1]->format && sides[0]->end_lane >= end &&
        sides[1]->end_lane >= end) {
        multiply_sides(product, group, sides, whole);
        return;
    }

    for (size_t i = 0; i < GROUP_PANELS; i++) {
        for (size_t lane = first, count = 0; lane < end; lane += count) {
            const Side *side = runs_find(runs, i, lane);
            count = min_size(end, side->end_lane) - lane;
            multiply_lanes(product, group, side, i * PANEL_WIDTH + lane - first, count,
                           whole);
        }
    }
}
