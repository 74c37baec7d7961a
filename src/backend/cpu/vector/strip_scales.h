/* strip_scales.h: a slab's scales as floats, for whichever Ints was included first. */
#ifndef SNUG_BACKEND_CPU_VECTOR_STRIP_SCALES_H
#define SNUG_BACKEND_CPU_VECTOR_STRIP_SCALES_H

#include "backend/cpu/blocks/panel.h"
#include "backend/cpu/vector/fetch.h"

SPECIALISED Vec load_factor(const uint8_t *words, size_t index, uint32_t bits) {
    const uint8_t *word = words + index * bits / 32 * WORD_BYTES;
    int shift = (int)(index * bits % 32);

    Ints factor = ints_shift(ints_load(word), -shift);
    if (shift + bits > 32)
        factor = ints_or(factor, ints_shift(ints_load(word + WORD_BYTES), 32 - shift));
    return ints_to_floats(ints_and(factor, ints_of((1U << bits) - 1)));
}

/* What varies between the formats that have factors. */
typedef struct Factors {
    size_t count;
    uint32_t bits;
    bool has_minimum;
} Factors;

SPECIALISED void read_blocks(SlabScales *out, size_t side, const BlockFormat *format,
                             const uint8_t *block, size_t depth, const uint8_t *ahead,
                             Factors factors) {
    size_t group_count = groups_in(format, depth);
    size_t block_bytes = block_scale_bytes(format);
    size_t offset = factors_offset(format);
    bool is_e8m0 = format->scale_is_e8m0;

    /* Of the operands, which may be the codes moved up. */
    uint32_t lift = format->values ? 0 : dots_lift(format->code_bits);
    Vec unit = vec_of((is_e8m0 ? 0.5F : 1) / (float)(1 << lift));
    Vec middle = vec_of((float)(1 << (format->code_bits + lift)) / 2);
    Vec factor_zero = vec_of((float)block_zero(format, factors.bits));

    for (size_t first = 0; first < group_count; first += factors.count, block += block_bytes) {
        Vec shared = vec_mul(is_e8m0 ? vec_load_e8m0(block) : vec_load_f16(block), unit);

        UNROLLED for (size_t i = 0; i < factors.count; i++) {
            size_t per_strip = factors.count == BLOCK_GROUPS_MAX ? 2 : 1;
            if (i % per_strip == 0) fetch_near(ahead + (first + i) / per_strip * CACHE_LINE);

            Vec scale = shared;
            if (factors.bits > 0) {
                Vec factor = load_factor(block + offset, i, factors.bits);
                scale = vec_mul(scale, factors.has_minimum ? factor : vec_sub(factor, factor_zero));
            }
            vec_store(out->scales[first + i] + side * PANEL_WIDTH, scale);
            if (!factors.has_minimum) continue;

            Vec minimum = vec_load_f16((const uint16_t *)block + PANEL_WIDTH);
            if (factors.bits > 0)
                minimum =
                    vec_mul(minimum, load_factor(block + offset, factors.count + i, factors.bits));
            vec_store(out->minimums[first + i] + side * PANEL_WIDTH,
                      vec_fma(scale, middle, minimum));
        }
    }
}

static void read_scales(SlabScales *out, size_t side, const BlockFormat *format,
                        const uint8_t *slab, size_t depth, const uint8_t *ahead) {
    uint32_t bits = format->factor_bits;

    if (bits == 0 && format->has_minimum)
        read_blocks(out, side, format, slab, depth, ahead, (Factors){1, 0, true});
    else if (bits == 0)
        read_blocks(out, side, format, slab, depth, ahead, (Factors){1, 0, false});
    else if (bits == 4)
        read_blocks(out, side, format, slab, depth, ahead, (Factors){16, 4, true});
    else if (bits == 8)
        read_blocks(out, side, format, slab, depth, ahead, (Factors){16, 8, false});
    else if (format->has_minimum)
        read_blocks(out, side, format, slab, depth, ahead, (Factors){8, 6, true});
    else if (format->group == HALF_DEPTH)
        read_blocks(out, side, format, slab, depth, ahead, (Factors){16, 6, false});
    else
        read_blocks(out, side, format, slab, depth, ahead, (Factors){8, 6, false});
}

#endif
