/* strips.h: the integer matrix kernel, for whichever Ints was included before it. */
#ifndef SNUG_BACKEND_CPU_VECTOR_STRIPS_H
#define SNUG_BACKEND_CPU_VECTOR_STRIPS_H

#include "backend/cpu/vector/fetch.h"
#include "backend/cpu/vector/strip_scales.h"

/* What is constant in one copy of the kernel. */
typedef struct StripShape {
    uint32_t code_bits;
    bool looks_up;
    size_t groups; /* In a strip. */
    size_t rows;
    size_t panels;
} StripShape;

/* One strip of the rows and panels that are held in registers at once. */
typedef struct Strip {
    const uint8_t *input;
    size_t input_stride;
    const uint8_t *codes[GROUP_PANELS];
    const int8_t *values;
    const float *scales;
    const float *minimums; /* NULL in a format with none. */
} Strip;

typedef Vec StripSums[DOT_TILE_ROWS][GROUP_PANELS];
typedef Ints StripDots[DOT_TILE_ROWS][GROUP_PANELS];

SPECIALISED uint32_t operand_bits(StripShape shape) {
    return shape.looks_up ? 8 : shape.code_bits;
}

SPECIALISED const InputStrip *input_of(const Strip *strip, size_t row) {
    return (const InputStrip *)(strip->input + row * strip->input_stride);
}

/* A quad's `bits` from one plane, moved to `first_bit` of each byte. */
SPECIALISED Ints load_plane(const uint8_t *plane, uint32_t bits, size_t quad, uint32_t first_bit) {
    Ints word = ints_load(plane + plane_word(bits, quad) * WORD_BYTES);
    if (bits == 8) return word;

    word = ints_shift(word, (int)first_bit - (int)plane_shift(bits, quad));
    return ints_and(word, ints_of(quad_mask(bits) << first_bit));
}

SPECIALISED Ints load_operand(const Strip *strip, StripShape shape, size_t panel, size_t quad) {
    uint32_t low_bits = low_plane_bits(shape.code_bits);
    Ints codes = load_plane(strip->codes[panel], low_bits, quad, 0);
    if (shape.looks_up) return dots_operand_from(strip->values, codes);

    if (shape.code_bits > low_bits)
        codes = ints_or(codes, load_plane(strip->codes[panel] + low_bits * WORD_BYTES,
                                          shape.code_bits - low_bits, quad, low_bits));
    return dots_operand(codes, shape.code_bits);
}

SPECIALISED void add_quad(StripDots dots, const Strip *strip, StripShape shape, size_t quad) {
    Ints operands[GROUP_PANELS];
    UNROLLED for (size_t p = 0; p < shape.panels; p++) {
        operands[p] = load_operand(strip, shape, p, quad);
    }

    UNROLLED for (size_t row = 0; row < shape.rows; row++) {
        const int8_t *inputs = input_of(strip, row)->codes + quad * QUAD_DEPTH;

        UNROLLED for (size_t p = 0; p < shape.panels; p++) {
            dots[row][p] = dots_add(dots[row][p], operands[p], inputs, operand_bits(shape));
        }
    }

    /* Else the compiler keeps what it loaded for the next quad, and spills a sum. */
    __asm__ volatile("" ::: "memory");
}

SPECIALISED void add_minimums(StripSums sums, const Strip *strip, StripShape shape, size_t group,
                              size_t part) {
    UNROLLED for (size_t row = 0; row < shape.rows; row++) {
        Vec input_sum = vec_of(input_of(strip, row)->sums[part]);

        UNROLLED for (size_t p = 0; p < shape.panels; p++) {
            Vec minimum = vec_load(strip->minimums + group * GROUP_WIDTH + p * PANEL_WIDTH);
            sums[row][p] = vec_fma(minimum, input_sum, sums[row][p]);
        }
    }
}

/* The depths that share a scale: a strip, or half of one. */
SPECIALISED void add_group(StripSums sums, const Strip *strip, StripShape shape, size_t group) {
    size_t part = shape.groups == 1 ? BOTH_HALVES : group;
    size_t quads = STRIP_QUADS / shape.groups;
    StripDots dots;

    UNROLLED for (size_t row = 0; row < shape.rows; row++) {
        UNROLLED for (size_t p = 0; p < shape.panels; p++) {
            dots[row][p] = dots_begin(&input_of(strip, row)->biases[part], operand_bits(shape));
        }
    }

    UNROLLED for (size_t i = 0; i < quads; i++) add_quad(dots, strip, shape, group * quads + i);

    UNROLLED for (size_t row = 0; row < shape.rows; row++) {
        const InputStrip *input = input_of(strip, row);

        UNROLLED for (size_t p = 0; p < shape.panels; p++) {
            Vec dot = dots_end(dots[row][p], &input->biases[part], operand_bits(shape));
            Vec scale = vec_load(strip->scales + group * GROUP_WIDTH + p * PANEL_WIDTH);
            sums[row][p] = vec_fma(vec_mul(dot, scale), vec_of(input->scale), sums[row][p]);
        }
    }

    if (strip->minimums) add_minimums(sums, strip, shape, group, part);
}

SPECIALISED void store_strip_sums(const BlockTile *tile, StripShape shape, size_t first_panel,
                                  StripSums sums) {
    UNROLLED for (size_t row = 0; row < shape.rows; row++) {
        UNROLLED for (size_t p = 0; p < shape.panels; p++) {
            float *out = tile->output + row * tile->output_stride + (first_panel + p) * PANEL_WIDTH;
            vec_store(out, tile->accumulates ? vec_add(vec_load(out), sums[row][p]) : sums[row][p]);
        }
    }
}

/* A stream's step is at most a strip of codes, and it has no time to spare for a loop. */
SPECIALISED void fetch_step(const uint8_t *first, size_t bytes, StripShape shape) {
    if (shape.rows <= TILE_STREAMING_ROWS) {
        UNROLLED for (size_t i = 0; i < shape.code_bits; i++)
            fetch(first + i * CACHE_LINE, shape.rows);
    } else {
        ROLLED for (size_t at = 0; at < bytes; at += CACHE_LINE) fetch(first + at, shape.rows);
    }
}

SPECIALISED void multiply_panels(const BlockTile *shared, StripShape shape, size_t first_panel) {
    const BlockTile tile = *shared;
    const uint8_t *const *codes = tile.codes + first_panel;
    size_t column = first_panel * PANEL_WIDTH;

    Strip strip = {
        .input = tile.input,
        .input_stride = tile.input_stride,
        .codes = {codes[0], codes[shape.panels - 1]},
        .values = tile.format->values,
        .scales = tile.scales->scales[0] + column,
        .minimums = tile.format->has_minimum ? tile.scales->minimums[0] + column : NULL,
    };

    StripSums sums;
    UNROLLED for (size_t row = 0; row < shape.rows; row++) {
        UNROLLED for (size_t p = 0; p < shape.panels; p++) sums[row][p] = vec_of(0);
    }

    fetch_outputs(tile.output + column, tile.output_stride, shape.rows, shape.panels);

    for (size_t i = 0, ahead = tile.prefetch_lead; i < tile.strip_count; i++) {
        UNROLLED for (size_t p = 0; p < shape.panels; p++) {
            fetch_step(codes[p] + ahead, tile.prefetch_step, shape);
        }
        ahead += tile.prefetch_step;

        UNROLLED for (size_t group = 0; group < shape.groups; group++) {
            add_group(sums, &strip, shape, group);
        }

        strip.input += sizeof(InputStrip);
        strip.codes[0] += shape.code_bits * WORD_BYTES;
        strip.codes[1] += shape.code_bits * WORD_BYTES;
        strip.scales += shape.groups * GROUP_WIDTH;
        if (strip.minimums) strip.minimums += shape.groups * GROUP_WIDTH;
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

SPECIALISED void multiply_strips_as(const BlockTile *tile, uint32_t code_bits, bool looks_up,
                                    size_t groups) {
    StripShape shape = {.code_bits = code_bits, .looks_up = looks_up, .groups = groups};
    CHECK(tile->rows <= DOT_TILE_ROWS && tile->format->group * groups == STRIP_DEPTH);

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

static void multiply_strips(const BlockTile *tile) {
    switch (tile->format->values ? 0 : tile->format->code_bits) {
    case 2: multiply_strips_as(tile, 2, false, 2); break;
    case 3: multiply_strips_as(tile, 3, false, 2); break;
    case 4: multiply_strips_as(tile, 4, false, 1); break;
    case 5: multiply_strips_as(tile, 5, false, 1); break;
    case 6: multiply_strips_as(tile, 6, false, 2); break;
    case 8: multiply_strips_as(tile, 8, false, 1); break;
    default: multiply_strips_as(tile, 4, true, 1); break;
    }
}

#endif
