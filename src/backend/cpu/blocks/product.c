/* Feeds the integer matrix kernel. */
#include "backend/cpu/blocks/blocks.h"

/* A few rows use weights as fast as memory gives them, and do best fetching just ahead. */
#define STREAMING_LEAD (3 * KIB)

/* How much of a slab they take at a time. */
#define STREAMING_DEPTH 512
_Static_assert(STREAMING_DEPTH % BLOCK_WEIGHTS_MAX == 0, "a piece is whole blocks");

#define SHARED_PANEL_ROWS 16

/* Where a group's two panels have got to. */
typedef struct SlabPair {
    const uint8_t *bytes[GROUP_PANELS];
    size_t depth;
} SlabPair;

/* Each tile fetches its share of the next slab, so that memory is read all the while. */
static void multiply_slab(const BlockKernels *kernels, BlockTile *tile, SlabPair slab) {
    const BlockFormat *format = tile->format;
    size_t offset = slab_codes_offset(format, slab.depth);
    size_t bytes = slab_bytes(format, slab.depth);

    for (size_t side = 0; side < GROUP_PANELS; side++) {
        kernels->read_scales(tile->scales, side, format, slab.bytes[side], slab.depth,
                             slab.bytes[side]);
        tile->codes[side] = slab.bytes[side] + offset;
    }

    uint32_t rows = tile->rows;
    uint32_t tile_count = (uint32_t)divide_up(rows, kernels->rows_max);
    tile->strip_count = (uint32_t)(slab.depth / STRIP_DEPTH);
    tile->prefetch_lead = bytes - offset;
    tile->prefetch_step = divide_up(bytes, (size_t)tile_count * tile->strip_count);

    for (; tile_count > 0; tile_count--) {
        tile->rows = (uint32_t)divide_up(rows, tile_count);
        kernels->multiply(tile);

        rows -= tile->rows;
        tile->input += tile->rows * tile->input_stride;
        tile->output += tile->rows * tile->output_stride;
        tile->prefetch_lead += tile->prefetch_step * tile->strip_count;
    }
}

/* Reading the scales does its share of the fetching, or memory would idle. That comes in a burst,
 * so a piece of the slab is taken at a time. */
static void stream_slab(const BlockKernels *kernels, BlockTile *tile, SlabPair slab) {
    const BlockFormat *format = tile->format;
    const BlockTile whole = *tile;
    float carried[TILE_STREAMING_ROWS][GROUP_WIDTH];

    size_t scales_at = 0;
    size_t codes_at = slab_codes_offset(format, slab.depth);
    size_t fetch_at = STREAMING_LEAD;

    for (size_t left = slab.depth; left > 0;) {
        size_t depth = min_size(left, STREAMING_DEPTH);
        size_t scale_bytes = blocks_in(format, depth) * block_scale_bytes(format);
        size_t code_bytes = depth / STRIP_DEPTH * format->code_bits * WORD_BYTES;
        size_t burst = depth / STRIP_DEPTH * CACHE_LINE;
        left -= depth;

        for (size_t side = 0; side < GROUP_PANELS; side++) {
            kernels->read_scales(tile->scales, side, format, slab.bytes[side] + scales_at, depth,
                                 slab.bytes[side] + fetch_at);
            tile->codes[side] = slab.bytes[side] + codes_at;
        }

        tile->strip_count = (uint32_t)(depth / STRIP_DEPTH);
        tile->prefetch_lead = fetch_at + burst - codes_at;
        tile->prefetch_step = divide_up(scale_bytes + code_bytes - burst, tile->strip_count);
        tile->output = left > 0 ? carried[0] : whole.output;
        tile->output_stride = left > 0 ? GROUP_WIDTH : whole.output_stride;
        tile->accumulates = left == 0 && whole.accumulates;
        kernels->multiply(tile);

        tile->carried = carried[0];
        tile->input += tile->strip_count * sizeof(InputStrip);
        scales_at += scale_bytes;
        codes_at += code_bytes;
        fetch_at += scale_bytes + code_bytes;
    }
}

static void multiply_sides(const Product *product, size_t group, const Side *const *sides,
                           const Tile *whole) {
    const Tensor *matrix = product->matrix;
    SlabScales scales;

    BlockTile tile;
    tile.format = sides[0]->format;
    tile.input_stride = whole->input_stride * dtype_bytes(DTYPE_STRIPS);
    tile.scales = &scales;

    SlabPair slab = {.bytes = {side_slab(matrix, sides[0], group, 0).bytes,
                               side_slab(matrix, sides[1], group, 0).bytes}};

    for (size_t column = 0; column < matrix->columns; column += BLOCK_SLAB_DEPTH) {
        slab.depth = min_size(BLOCK_SLAB_DEPTH, matrix->columns - column);

        /* Both calls below use these fields up. */
        tile.input = (const uint8_t *)whole->input + column * dtype_bytes(DTYPE_STRIPS);
        tile.rows = whole->rows;
        tile.carried = NULL;
        tile.output = whole->output;
        tile.output_stride = whole->output_stride;
        tile.accumulates = whole->accumulates || column > 0;

        if (whole->rows <= TILE_STREAMING_ROWS)
            stream_slab(product->kernels->blocks, &tile, slab);
        else
            multiply_slab(product->kernels->blocks, &tile, slab);

        for (size_t side = 0; side < GROUP_PANELS; side++)
            slab.bytes[side] += slab_bytes(tile.format, slab.depth);
    }
}

/* One run's lanes of one panel, at the cost of a whole group. */
static void multiply_lanes(const Product *product, size_t group, const Side *side, size_t column,
                           size_t count, const Tile *whole) {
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
            multiply_lanes(product, group, side, i * PANEL_WIDTH + lane - first, count, whole);
        }
    }
}
