/* Feeds the matrix kernel, for linears and attention alike. */
#include "backend/cpu/ops.h"

#define CACHE_LINE 64

/* A few rows use weights as fast as memory gives them, and do best fetching just ahead. */
#define STREAMING_LEAD (1 * KIB)

void multiply_group(const Multiplier *multiplier, Tile whole, const uint8_t *next) {
    uint32_t tile_count = (uint32_t)divide_up(whole.rows, multiplier->rows_max);
    size_t input_row_bytes = whole.input_stride * dtype_bytes(multiplier->input);

    /* Each tile fetches its share of the next group, so that memory is read all the while. */
    Tile tile = whole;
    tile.prefetch = next;
    tile.prefetch_step = divide_up(CACHE_LINE, tile_count);

    if (whole.rows <= TILE_STREAMING_ROWS && whole.panel_stride >= 8 * STREAMING_LEAD)
        tile.prefetch = whole.panels + STREAMING_LEAD;

    for (uint32_t i = 0, done = 0; i < tile_count; i++) {
        /* Even shares: 16 rows go faster as 6 + 5 + 5 than as 6 + 6 + 4. */
        tile.rows = (uint32_t)divide_up(whole.rows - done, tile_count - i);
        tile.input = (const uint8_t *)whole.input + done * input_row_bytes;
        tile.output = whole.output + done * whole.output_stride;
        multiplier->multiply(&tile);

        done += tile.rows;
        tile.prefetch += tile.prefetch_step * (whole.depth / 2);
    }
}

void store_input(const Kernels *kernels, DType dtype, void *input, size_t stride, size_t row,
                 const float *values, uint32_t count) {
    size_t element_bytes = dtype_bytes(dtype);
    uint8_t *out = (uint8_t *)input + row * stride * element_bytes;

    if (dtype == DTYPE_BF16)
        kernels->to_bf16((uint16_t *)out, values, count);
    else
        memcpy(out, values, count * sizeof *values);

    if (panel_depth(count) > count) memset(out + count * element_bytes, 0, element_bytes);
}
