/* strips.h: the integer matrix kernel, for whichever Ints was included before it. */
#ifndef SNUG_BACKEND_CPU_VECTOR_STRIPS_H
#define SNUG_BACKEND_CPU_VECTOR_STRIPS_H

#include "backend/cpu/vector/fetch.h"
#include "backend/cpu/vector/strip_inputs.h"
#include "backend/cpu/vector/strip_scales.h"
#include "backend/cpu/vector/strip_sums.h"

SPECIALISED void store_strip_sums(const BlockTile *tile, StripShape shape, size_t first_panel,
                                  StripSums sums) {
    UNROLLED for (size_t row = 0; row < shape.rows; row++) {
        UNROLLED for (size_t p = 0; p < shape.panels; p++) {
            float *out = tile->output + row * tile->output_stride + (first_panel + p) * PANEL_WIDTH;
            vec_store(out, tile->accumulates ? vec_add(vec_load(out), sums[row][p]) : sums[row][p]);
        }
    }
}

SPECIALISED void fetch_lines(const uint8_t *const *firsts, StripShape shape, size_t from,
                             size_t to) {
    UNROLLED for (size_t p = 0; p < shape.panels; p++) {
        UNROLLED for (size_t i = from; i < to; i++) fetch_near(firsts[p] + i * CACHE_LINE);
    }
}

/* Fetching a line twice costs less than a loop. */
SPECIALISED void fetch_step(const uint8_t *const *firsts, size_t bytes, StripShape shape) {
    fetch_lines(firsts, shape, 0, 2);
    if (bytes <= (size_t)2 * CACHE_LINE) return;

    fetch_lines(firsts, shape, 2, 3);
    if (bytes > (size_t)3 * CACHE_LINE) fetch_lines(firsts, shape, 3, shape.code_bits + 1);
}

SPECIALISED void multiply_panels(const BlockTile *shared, StripShape shape, size_t first_panel) {
    const BlockTile tile = *shared;
    const uint8_t *const *codes = tile.codes + first_panel;
    size_t column = first_panel * PANEL_WIDTH;

    Strip strip = {
        .input = tile.input,
        .input_stride = tile.input_stride,
        .codes = {codes[0], codes[shape.panels - 1]},
        .scales = tile.scales->scales[0] + column,
        .minimums = tile.scales->minimums[0] + column,
    };

    if (shape.looks_up) strip.table = table_of(tile.format->values);

    StripSums sums;
    UNROLLED for (size_t row = 0; row < shape.rows; row++) {
        UNROLLED for (size_t p = 0; p < shape.panels; p++) {
            bool carries = shape.rows <= TILE_STREAMING_ROWS && tile.carried;
            sums[row][p] =
                carries ? vec_load(tile.carried + row * GROUP_WIDTH + column + p * PANEL_WIDTH)
                        : vec_of(0);
        }
    }

    fetch_outputs(tile.output + column, tile.output_stride, shape.rows, shape.panels);

    strip.ahead[0] = strip.codes[0] + tile.prefetch_lead;
    strip.ahead[1] = strip.codes[1] + tile.prefetch_lead;
    const uint8_t *end = tile.input + tile.strip_count * sizeof(InputStrip);

    while (strip.input < end) {
        if (shape.rows > TILE_STREAMING_ROWS) fetch_step(strip.ahead, tile.prefetch_step, shape);
        add_strip(sums, &strip, shape);

        strip.ahead[0] += tile.prefetch_step;
        strip.ahead[1] += tile.prefetch_step;
        strip.input += sizeof(InputStrip);
        strip.codes[0] += shape.code_bits * WORD_BYTES;
        strip.codes[1] += shape.code_bits * WORD_BYTES;
        strip.scales += shape.groups * GROUP_WIDTH;
        strip.minimums += shape.groups * GROUP_WIDTH;
    }

    store_strip_sums(&tile, shape, first_panel, sums);
}

SPECIALISED void multiply_strip_rows(const BlockTile *tile, StripShape shape, size_t rows) {
    if (rows > DOT_TILE_ROWS) return;

    shape.rows = rows;
    shape.panels = rows * GROUP_PANELS <= DOT_SUMS_MAX ? GROUP_PANELS : 1;
    ROLLED for (size_t first = 0; first < GROUP_PANELS; first += shape.panels) {
        multiply_panels(tile, shape, first);
    }
}

SPECIALISED void multiply_strips_as(const BlockTile *tile, StripShape shape) {
    CHECK(tile->format->has_minimum == shape.has_minimum);
    CHECK(tile->rows <= DOT_TILE_ROWS && tile->format->group * shape.groups == STRIP_DEPTH);

    switch (tile->rows) {
    case 1: multiply_strip_rows(tile, shape, 1); break;
    case 2: multiply_strip_rows(tile, shape, 2); break;
    case 3: multiply_strip_rows(tile, shape, 3); break;
    case 4: multiply_strip_rows(tile, shape, 4); break;
    case 5: multiply_strip_rows(tile, shape, 5); break;
    case 6: multiply_strip_rows(tile, shape, 6); break;
    default: break;
    }
}

static void multiply_with_minimums(const BlockTile *tile) {
    switch (tile->format->code_bits) {
    case 2: multiply_strips_as(tile, (StripShape){2, .has_minimum = true, .groups = 2}); break;
    case 4: multiply_strips_as(tile, (StripShape){4, .has_minimum = true, .groups = 1}); break;
    default: multiply_strips_as(tile, (StripShape){5, .has_minimum = true, .groups = 1}); break;
    }
}

static void multiply_strips(const BlockTile *tile) {
    if (tile->format->has_minimum) {
        multiply_with_minimums(tile);
        return;
    }

    switch (tile->format->values ? 0 : tile->format->code_bits) {
    case 3: multiply_strips_as(tile, (StripShape){3, .groups = 2}); break;
    case 4: multiply_strips_as(tile, (StripShape){4, .groups = 1}); break;
    case 5: multiply_strips_as(tile, (StripShape){5, .groups = 1}); break;
    case 6: multiply_strips_as(tile, (StripShape){6, .groups = 2}); break;
    case 8: multiply_strips_as(tile, (StripShape){8, .groups = 1}); break;
    default: multiply_strips_as(tile, (StripShape){4, .looks_up = true, .groups = 1}); break;
    }
}

#endif
