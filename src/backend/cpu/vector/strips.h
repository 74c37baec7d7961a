/* strips.h: the integer matrix kernel, for whichever Ints was included before it. */
#ifndef SNUG_BACKEND_CPU_VECTOR_STRIPS_H
#define SNUG_BACKEND_CPU_VECTOR_STRIPS_H

#include "backend/cpu/vector/fetch.h"
#include "backend/cpu/vector/strip_inputs.h"
#include "backend/cpu/vector/strip_scales.h"

/* What is constant in one copy of the kernel. */
typedef struct StripShape {
    uint32_t code_bits;
    bool looks_up;
    bool has_minimum;
    bool is_binary;
    size_t groups; /* In a strip. */
    size_t rows;
    size_t panels;
} StripShape;

/* One strip of the rows and panels that are held in registers at once. */
typedef struct Strip {
    const uint8_t *input;
    size_t input_stride;
    const uint8_t *codes[GROUP_PANELS];
    Table table;
    const float *scales;
    const float *minimums;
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

/* As fourth_quad does, and `lift` bits further up. */
SPECIALISED Ints load_six_bits(const uint8_t *codes, size_t quad, int lift) {
    const uint8_t *words = codes + quad / SIX_BIT_QUADS * SIX_BIT_WORDS * WORD_BYTES;
    size_t index = quad % SIX_BIT_QUADS;
    Ints mask = ints_of(quad_mask(6) << lift);

    if (index < SIX_BIT_WORDS)
        return ints_and(ints_shift(ints_load(words + index * WORD_BYTES), lift - 2), mask);

    Ints first = ints_shift(ints_load(words), lift);
    Ints second = ints_shift(ints_load(words + WORD_BYTES), lift + 2);
    Ints third = ints_shift(ints_load(words + 2 * WORD_BYTES), lift + 4);
    return ints_and(ints_xor(ints_xor(first, second), third), mask);
}

SPECIALISED Ints load_operand(const Strip *strip, StripShape shape, size_t panel, size_t quad) {
    const uint8_t *words = strip->codes[panel];
    uint32_t bits = shape.code_bits;
    uint32_t lift = dots_lift(bits);

    if (shape.looks_up) return dots_operand_from(strip->table, load_plane(words, bits, quad, 0));
    if (bits == 6) return dots_operand(load_six_bits(words, quad, (int)lift), bits);

    uint32_t low_bits = low_plane_bits(bits);
    Ints codes = load_plane(words, low_bits, quad, lift);
    if (bits > low_bits)
        codes = ints_or(codes, load_plane(words + low_bits * WORD_BYTES, bits - low_bits, quad,
                                          lift + low_bits));
    return dots_operand(codes, bits);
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

    if (shape.has_minimum) add_minimums(sums, strip, shape, group, part);
}

#if DOTS_TAKE_BINARY

/* The dots run on from the first half through the second. So what they hold after the first is
 * scaled by the difference of the halves' scales. */
SPECIALISED void add_binary_group(StripSums sums, StripDots dots, const Strip *strip,
                                  StripShape shape, size_t group) {
    bool is_last = group + 1 == shape.groups;
    size_t quads = STRIP_QUADS / shape.groups;
    UNROLLED for (size_t i = 0; i < quads; i++) add_quad(dots, strip, shape, group * quads + i);

    UNROLLED for (size_t row = 0; row < shape.rows; row++) {
        Vec end = vec_of(input_of(strip, row)->ends[is_last ? BOTH_HALVES : 0]);

        UNROLLED for (size_t p = 0; p < shape.panels; p++) {
            const float *scales = strip->scales + group * GROUP_WIDTH + p * PANEL_WIDTH;
            Vec scale = vec_load(scales);
            if (!is_last) scale = vec_sub(scale, vec_load(scales + GROUP_WIDTH));

            sums[row][p] = dots_add_to(sums[row][p], dots[row][p], end, scale);
        }
    }

    if (shape.has_minimum)
        add_minimums(sums, strip, shape, group, shape.groups == 1 ? BOTH_HALVES : group);
}

SPECIALISED void add_binary_strip(StripSums sums, const Strip *strip, StripShape shape) {
    StripDots dots;

    UNROLLED for (size_t row = 0; row < shape.rows; row++) {
        UNROLLED for (size_t p = 0; p < shape.panels; p++) {
            dots[row][p] = ints_of(float_bits(input_of(strip, row)->origin));
        }
    }

    UNROLLED for (size_t group = 0; group < shape.groups; group++) {
        add_binary_group(sums, dots, strip, shape, group);
    }
}

#endif

SPECIALISED void add_strip(StripSums sums, const Strip *strip, StripShape shape) {
#if DOTS_TAKE_BINARY
    if (shape.is_binary) {
        add_binary_strip(sums, strip, shape);
        return;
    }
#endif
    UNROLLED for (size_t group = 0; group < shape.groups; group++) {
        add_group(sums, strip, shape, group);
    }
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

SPECIALISED void fetch_lines(const uint8_t *const *firsts, StripShape shape, size_t from,
                             size_t to) {
    UNROLLED for (size_t p = 0; p < shape.panels; p++) {
        UNROLLED for (size_t i = from; i < to; i++) fetch_near(firsts[p] + i * CACHE_LINE);
    }
}

/* Fetching a line twice costs less than a loop. A stream's step is at most a strip of codes. */
SPECIALISED void fetch_step(const uint8_t *const *firsts, size_t bytes, StripShape shape) {
    if (shape.rows <= TILE_STREAMING_ROWS) {
        fetch_lines(firsts, shape, 0, shape.code_bits);
        return;
    }

    fetch_lines(firsts, shape, 0, 2);
    if (bytes > 2 * CACHE_LINE) fetch_lines(firsts, shape, 2, shape.code_bits + 1);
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

    const uint8_t *ahead[GROUP_PANELS] = {strip.codes[0] + tile.prefetch_lead,
                                          strip.codes[1] + tile.prefetch_lead};
    const uint8_t *end = tile.input + tile.strip_count * sizeof(InputStrip);

    while (strip.input < end) {
        fetch_step(ahead, tile.prefetch_step, shape);
        ahead[0] += tile.prefetch_step;
        ahead[1] += tile.prefetch_step;

        add_strip(sums, &strip, shape);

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
    CHECK(tile->is_binary == shape.is_binary && tile->format->has_minimum == shape.has_minimum);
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

/* These may lie in a matrix with or without factors, and so get either kind of input. */
SPECIALISED void multiply_whole_strips(const BlockTile *tile, StripShape shape) {
    shape.groups = 1;

    if (DOTS_TAKE_BINARY && tile->is_binary) {
        shape.is_binary = true;
        multiply_strips_as(tile, shape);
    } else {
        multiply_strips_as(tile, shape);
    }
}

SPECIALISED void multiply_half_strips(const BlockTile *tile, StripShape shape) {
    shape.groups = 2;
    shape.is_binary = DOTS_TAKE_BINARY;
    multiply_strips_as(tile, shape);
}

static void multiply_with_minimums(const BlockTile *tile) {
    switch (tile->format->code_bits) {
    case 2: multiply_half_strips(tile, (StripShape){2, .has_minimum = true}); break;
    case 4: multiply_whole_strips(tile, (StripShape){4, .has_minimum = true}); break;
    default: multiply_whole_strips(tile, (StripShape){5, .has_minimum = true}); break;
    }
}

static void multiply_strips(const BlockTile *tile) {
    if (tile->format->has_minimum) {
        multiply_with_minimums(tile);
        return;
    }

    switch (tile->format->values ? 0 : tile->format->code_bits) {
    case 3: multiply_half_strips(tile, (StripShape){.code_bits = 3}); break;
    case 4: multiply_whole_strips(tile, (StripShape){.code_bits = 4}); break;
    case 5: multiply_whole_strips(tile, (StripShape){.code_bits = 5}); break;
    case 6: multiply_half_strips(tile, (StripShape){.code_bits = 6}); break;
    case 8: multiply_whole_strips(tile, (StripShape){.code_bits = 8}); break;
    default: multiply_whole_strips(tile, (StripShape){4, .looks_up = true}); break;
    }
}

// clang-format off
#define STRIP_KERNELS {                                                        \
    .rows_max = DOT_TILE_ROWS,                                                 \
    .to_strips = to_strips,                                                    \
    .to_binary_strips = DOTS_TAKE_BINARY ? to_binary_strips : NULL,            \
    .read_scales = read_scales,                                                \
    .multiply = multiply_strips,                                               \
}
// clang-format on

#endif
