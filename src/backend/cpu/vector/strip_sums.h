/* strip_sums.h: adds one strip's products to sums that stay in registers, for whichever Ints was
 * included before it. */
#ifndef SNUG_BACKEND_CPU_VECTOR_STRIP_SUMS_H
#define SNUG_BACKEND_CPU_VECTOR_STRIP_SUMS_H

#include "backend/cpu/blocks/panel.h"
#include "backend/cpu/vector/fetch.h"

/* What is constant in one copy of the kernel. */
typedef struct StripShape {
    uint32_t code_bits;
    bool looks_up;
    bool has_minimum;
    size_t groups; /* In a strip. */
    size_t rows;
    size_t panels;
} StripShape;

/* One strip of the rows and panels that are held in registers at once. */
typedef struct Strip {
    const uint8_t *input;
    size_t input_stride;
    const uint8_t *codes[GROUP_PANELS];
    const uint8_t *ahead[GROUP_PANELS]; /* What to fetch meanwhile. */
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

/* A stream fetches a line for each word of codes. It spreads them over the strip, as the CPU drops
 * fetches when its queue is full. */
SPECIALISED void fetch_for_quad(const Strip *strip, StripShape shape, size_t quad) {
    size_t line = quad * shape.code_bits / STRIP_QUADS;
    if (line == (quad + 1) * shape.code_bits / STRIP_QUADS) return;

    UNROLLED for (size_t p = 0; p < shape.panels; p++) {
        fetch_near(strip->ahead[p] + line * CACHE_LINE);
    }
}

SPECIALISED void add_quad(StripDots dots, const Strip *strip, StripShape shape, size_t quad) {
    if (shape.rows <= TILE_STREAMING_ROWS) fetch_for_quad(strip, shape, quad);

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

SPECIALISED size_t part_of(StripShape shape, size_t group) {
    return shape.groups == 1 ? BOTH_HALVES : group;
}

SPECIALISED void add_minimums(StripSums sums, const Strip *strip, StripShape shape, size_t group) {
    UNROLLED for (size_t row = 0; row < shape.rows; row++) {
        Vec input_sum = vec_of(input_of(strip, row)->sums[part_of(shape, group)]);

        UNROLLED for (size_t p = 0; p < shape.panels; p++) {
            Vec minimum = vec_load(strip->minimums + group * GROUP_WIDTH + p * PANEL_WIDTH);
            sums[row][p] = vec_fma(minimum, input_sum, sums[row][p]);
        }
    }
}

/* The depths that share a weight's scale: a strip, or half of one. The first starts `products`. */
SPECIALISED void add_group(StripSums products, const Strip *strip, StripShape shape, size_t group) {
    size_t part = part_of(shape, group);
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
            products[row][p] =
                group == 0 ? vec_mul(dot, scale) : vec_fma(dot, scale, products[row][p]);
        }
    }
}

SPECIALISED void add_strip(StripSums sums, const Strip *strip, StripShape shape) {
    StripSums products;
    UNROLLED for (size_t group = 0; group < shape.groups; group++) {
        add_group(products, strip, shape, group);
    }

    UNROLLED for (size_t row = 0; row < shape.rows; row++) {
        Vec scale = vec_of(input_of(strip, row)->scale);

        UNROLLED for (size_t p = 0; p < shape.panels; p++) {
            sums[row][p] = vec_fma(products[row][p], scale, sums[row][p]);
        }
    }

    if (!shape.has_minimum) return;

    UNROLLED for (size_t group = 0; group < shape.groups; group++) {
        add_minimums(sums, strip, shape, group);
    }
}

#endif
