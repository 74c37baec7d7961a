/* Feeds the matrix kernel, for linears and attention alike. */
#include "backend/cpu/blocks/blocks.h"
#include "backend/cpu/ops.h"

/* A few rows use weights as fast as memory gives them, and do best fetching just ahead. */
#define STREAMING_LEAD (1 * KIB)

/* A batch of streams still waits on memory. It takes this much of a panel at a time, so that the
 * piece and the next, which is being fetched, stay in an L1 of 48 KiB for all of its tiles. */
#define PIECE_BYTES (8 * KIB)
#define PIECE_ROWS_MAX 16

void multiply_group(const Multiplier *multiplier, const Tile *whole, const uint8_t *next) {
    Tile tile = *whole;
    tile.prefetch = next;
    tile.prefetch_step = CACHE_LINE;

    if (whole->rows <= TILE_STREAMING_ROWS && whole->panel_stride >= 8 * STREAMING_LEAD)
        tile.prefetch = whole->panels + STREAMING_LEAD;

    if (whole->rows <= multiplier->rows_max) {
        multiplier->multiply(&tile);
        return;
    }

    /* Each tile fetches its share of the next group, so that memory is read all the while. */
    uint32_t tile_count = (uint32_t)divide_up(whole->rows, multiplier->rows_max);
    size_t input_row_bytes = whole->input_stride * dtype_bytes(multiplier->input);
    if (!whole->pages) tile.prefetch_step = divide_up(CACHE_LINE, tile_count);

    /* Even shares: 16 rows go faster as 6 + 5 + 5 than as 6 + 6 + 4. */
    uint32_t share = whole->rows / tile_count;
    uint32_t larger_count = whole->rows % tile_count;

    for (uint32_t i = 0; i < tile_count; i++) {
        tile.rows = share + (i < larger_count);
        multiplier->multiply(&tile);

        tile.input = (const uint8_t *)tile.input + tile.rows * input_row_bytes;
        tile.output += tile.rows * tile.output_stride;
        tile.prefetch += tile.prefetch_step * (whole->depth / 2);
    }
}

void product_prepare(Product *product, const Kernels *kernels, const Tensor *matrix) {
    product->kernels = kernels;
    product->matrix = matrix;

    if (matrix->encoding == ENCODING_BLOCKS) {
        product->input_dtype = DTYPE_STRIPS;
        runs_lay_out(matrix, &product->runs);
        return;
    }

    /* BF16 holds every FP8 and FP4 code exactly. */
    DType panels = matrix->encoding == ENCODING_PLAIN ? matrix->dtype : DTYPE_BF16;
    product->input_dtype = kernels->multipliers[panels].input;
}

/* Many rows repay expanding a slab's codes once, into the cache. */
static void multiply_expanded(const Kernels *kernels, Encoding encoding, DType dtype, Tile slab) {
    _Alignas(ARENA_ALIGN) uint8_t expanded[sizeof(float) * SLAB_DEPTH * GROUP_WIDTH];
    size_t stride = panel_bytes(dtype, slab.depth);

    for (size_t p = 0; p < GROUP_PANELS; p++)
        kernels->expand(expanded + p * stride, dtype,
                        &(Codes){encoding, slab.panels + p * slab.panel_stride, slab.depth,
                                 slab.prefetch + p * slab.panel_stride});

    slab.panels = expanded;
    slab.panel_stride = stride;
    multiply_group(&kernels->multipliers[dtype], &slab, expanded);
}

/* Each slab is summed from zero, scaled and added to the output, however many rows there are. */
static void multiply_quantized(const Product *product, Tile whole, const uint8_t *next) {
    const Kernels *kernels = product->kernels;
    Tensor matrix = *product->matrix;
    PanelFormat format = matrix_panel_format(matrix);
    DType dtype = product->input_dtype;
    size_t slab_bytes = panel_code_bytes(matrix.encoding, SLAB_DEPTH);
    bool streams = whole.rows <= TILE_STREAMING_ROWS && kernels->multiply_codes;

    float scales[GROUP_WIDTH];
    Tile slab = whole;
    slab.panels += format.codes_offset;
    slab.scales = scales;

    for (uint32_t first = 0; first < whole.depth; first += SLAB_DEPTH) {
        if (first == 0 || matrix.encoding == ENCODING_FP8_BLOCKS)
            for (size_t p = 0; p < GROUP_PANELS; p++)
                matrix_read_scales(matrix, format, whole.panels + p * format.bytes, first,
                                   scales + p * PANEL_WIDTH);

        slab.depth = min_u32(SLAB_DEPTH, whole.depth - first);
        slab.input = (const uint8_t *)whole.input + first * dtype_bytes(dtype);
        slab.prefetch = first + SLAB_DEPTH < whole.depth ? slab.panels + slab_bytes : next;

        if (streams)
            kernels->multiply_codes(&slab, matrix.encoding);
        else
            multiply_expanded(kernels, matrix.encoding, dtype, slab);

        slab.panels += slab_bytes;
        slab.accumulates = true;
    }
}

/* The sums run on from piece to piece, so they have the bits of a product in one go. */
static void multiply_in_pieces(const Multiplier *multiplier, DType dtype, const Tile *whole,
                               const uint8_t *next) {
    _Alignas(CACHE_LINE) float sums[PIECE_ROWS_MAX][GROUP_WIDTH];
    uint32_t piece_depth = (uint32_t)(PIECE_BYTES / PANEL_WIDTH / dtype_bytes(dtype));

    Tile piece = *whole;
    piece.output = sums[0];
    piece.output_stride = GROUP_WIDTH;
    piece.accumulates = false;
    piece.fetches_near = true;

    uint32_t left = whole->depth;
    do {
        piece.depth = min_u32(piece_depth, left);
        const uint8_t *following = left > piece.depth ? piece.panels + PIECE_BYTES : next;
        multiply_group(multiplier, &piece, following);

        piece.panels = following;
        piece.input = (const uint8_t *)piece.input + piece.depth * dtype_bytes(multiplier->input);
        piece.continues = true;
        left -= piece.depth;
    } while (left > 0);

    for (size_t row = 0; row < whole->rows; row++) {
        float *out = whole->output + row * whole->output_stride;
        for (size_t i = 0; i < GROUP_WIDTH; i++)
            out[i] = whole->accumulates ? out[i] + sums[row][i] : sums[row][i];
    }
}

static void multiply_panels(const Product *product, uint32_t group, Tile whole, bool fetches_next) {
    Tensor matrix = *product->matrix;
    whole.panel_stride = matrix_panel_format(matrix).bytes;
    whole.depth = panel_depth(matrix.columns);

    size_t group_bytes = GROUP_PANELS * whole.panel_stride;
    whole.panels = (const uint8_t *)matrix.data + group * group_bytes;

    bool moves_on = fetches_next && group + 1 < matrix_group_count(matrix);
    const uint8_t *next = moves_on ? whole.panels + group_bytes : whole.panels;

    if (matrix.encoding != ENCODING_PLAIN) {
        multiply_quantized(product, whole, next);
        return;
    }

    const Multiplier *multiplier = &product->kernels->multipliers[matrix.dtype];
    if (whole.rows > multiplier->rows_max && whole.rows <= PIECE_ROWS_MAX)
        multiply_in_pieces(multiplier, matrix.dtype, &whole, next);
    else
        multiply_group(multiplier, &whole, next);
}

void product_multiply(const Product *product, uint32_t group, const Tile *whole,
                      bool fetches_next) {
    if (product->matrix->encoding == ENCODING_BLOCKS)
        blocks_multiply(product, group, whole);
    else
        multiply_panels(product, group, *whole, fetches_next);
}

void store_input(const Kernels *kernels, DType dtype, void *input, size_t stride, size_t row,
                 const float *values, uint32_t count) {
    size_t element_bytes = dtype_bytes(dtype);
    uint8_t *out = (uint8_t *)input + row * stride * element_bytes;

    if (dtype == DTYPE_STRIPS)
        kernels->blocks->to_strips((InputStrip *)out, values, count);
    else if (dtype == DTYPE_BF16)
        kernels->to_bf16((uint16_t *)out, values, count);
    else
        memcpy(out, values, count * sizeof *values);

    if (panel_depth(count) > count) memset(out + count * element_bytes, 0, element_bytes);
}

void product_store_input(const Product *product, void *input, size_t stride, size_t row,
                         const float *values, uint32_t count) {
    store_input(product->kernels, product->input_dtype, input, stride, row, values, count);
}
