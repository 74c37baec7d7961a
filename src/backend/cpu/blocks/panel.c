/* One output's part of a slab, written and read back. */
#include "backend/cpu/blocks/panel.h"

#include "backend/cpu/vector/specialise.h"

/* Room for the factors of any format, and a word to spare. */
#define FACTOR_WORDS 5

static uint32_t *lane_word(const uint8_t *words, size_t word, size_t lane) {
    return (uint32_t *)(words + word * WORD_BYTES) + lane;
}

SPECIALISED void write_plane(uint8_t *plane, size_t lane, const uint32_t *quads, uint32_t bits,
                             uint32_t first_bit) {
    uint32_t words[STRIP_QUADS] = {0};

    for (size_t quad = 0; quad < STRIP_QUADS; quad++)
        words[plane_word(bits, quad)] |= (quads[quad] >> first_bit & quad_mask(bits))
                                         << plane_shift(bits, quad);
    for (size_t word = 0; word < bits; word++) *lane_word(plane, word, lane) = words[word];
}

SPECIALISED void write_planes(uint8_t *strip, size_t lane, const uint8_t *codes, uint32_t bits) {
    uint32_t low_bits = low_plane_bits(bits);
    uint32_t quads[STRIP_QUADS];
    memcpy(quads, codes, sizeof quads);

    write_plane(strip, lane, quads, low_bits, 0);
    if (bits > low_bits)
        write_plane(strip + low_bits * WORD_BYTES, lane, quads, bits - low_bits, low_bits);
}

static void write_six_bits(uint8_t *strip, size_t lane, const uint8_t *codes) {
    for (size_t half = 0; half < STRIP_QUADS / SIX_BIT_QUADS; half++) {
        uint32_t quads[SIX_BIT_QUADS];
        memcpy(quads, codes + half * sizeof quads, sizeof quads);

        uint32_t words[SIX_BIT_WORDS] = {quads[0] << 2, quads[1] << 2, quads[2] << 2};
        uint32_t missing = quads[SIX_BIT_WORDS] ^ fourth_quad(words);

        for (size_t i = 0; i < SIX_BIT_WORDS; i++)
            *lane_word(strip, half * SIX_BIT_WORDS + i, lane) =
                words[i] | (missing >> 2 * i & quad_mask(2));
    }
}

static void write_strip(uint8_t *strip, size_t lane, const uint8_t *codes, uint32_t bits) {
    switch (bits) {
    case 2: write_planes(strip, lane, codes, 2); break;
    case 3: write_planes(strip, lane, codes, 3); break;
    case 4: write_planes(strip, lane, codes, 4); break;
    case 5: write_planes(strip, lane, codes, 5); break;
    case 6: write_six_bits(strip, lane, codes); break;
    default: write_planes(strip, lane, codes, 8); break;
    }
}

static void write_factors(const BlockFormat *format, uint8_t *out, size_t lane,
                          const BlockFields *fields) {
    size_t groups = format->weights / format->group;
    uint32_t words[FACTOR_WORDS] = {0};
    size_t bit = 0;

    for (size_t i = 0; i < groups * (format->has_minimum ? 2 : 1); i++) {
        uint64_t factor = i < groups ? fields->factors[i] : fields->minimum_factors[i - groups];
        words[bit / 32] |= (uint32_t)(factor << bit % 32);
        words[bit / 32 + 1] |= (uint32_t)(factor << bit % 32 >> 32);
        bit += format->factor_bits;
    }
    for (size_t word = 0; word < divide_up(bit, 32); word++)
        *lane_word(out, word, lane) = words[word];
}

void slab_write_block(const BlockFormat *format, uint8_t *slab, size_t depth, size_t lane,
                      size_t block, const BlockFields *fields) {
    uint8_t *scales = slab + block * block_scale_bytes(format);

    if (format->scale_is_e8m0)
        scales[lane] = (uint8_t)fields->scale;
    else
        ((uint16_t *)scales)[lane] = fields->scale;
    if (format->has_minimum) ((uint16_t *)scales)[PANEL_WIDTH + lane] = fields->minimum;
    if (format->factor_bits > 0)
        write_factors(format, scales + factors_offset(format), lane, fields);

    size_t strips = format->weights / STRIP_DEPTH;
    uint8_t *codes = slab + slab_codes_offset(format, depth);

    for (size_t i = 0; i < strips; i++)
        write_strip(codes + (block * strips + i) * format->code_bits * WORD_BYTES, lane,
                    fields->codes + i * STRIP_DEPTH, format->code_bits);
}

static uint8_t read_factor(const uint8_t *words, size_t lane, size_t index, uint32_t bits) {
    size_t bit = index * bits;
    uint64_t pair = *lane_word(words, bit / 32, lane);
    if (bit % 32 + bits > 32) pair |= (uint64_t)*lane_word(words, bit / 32 + 1, lane) << 32;
    return (uint8_t)(pair >> bit % 32 & ((1U << bits) - 1));
}

void slab_read_scales(const BlockFormat *format, const uint8_t *slab, size_t lane, size_t block,
                      BlockFields *fields) {
    const uint8_t *scales = slab + block * block_scale_bytes(format);
    const uint8_t *words = scales + factors_offset(format);
    size_t groups = format->weights / format->group;

    fields->scale = format->scale_is_e8m0 ? scales[lane] : ((const uint16_t *)scales)[lane];
    if (format->has_minimum) fields->minimum = ((const uint16_t *)scales)[PANEL_WIDTH + lane];

    for (size_t i = 0; format->factor_bits > 0 && i < groups; i++) {
        fields->factors[i] = read_factor(words, lane, i, format->factor_bits);
        if (format->has_minimum)
            fields->minimum_factors[i] = read_factor(words, lane, groups + i, format->factor_bits);
    }
}

static uint32_t read_quad(const uint8_t *plane, size_t lane, size_t quad, uint32_t bits) {
    return *lane_word(plane, plane_word(bits, quad), lane) >> plane_shift(bits, quad) &
           quad_mask(bits);
}

static void read_six_bits(const uint8_t *strip, size_t lane, uint8_t *codes) {
    for (size_t half = 0; half < STRIP_QUADS / SIX_BIT_QUADS; half++) {
        uint32_t words[SIX_BIT_WORDS];
        uint32_t quads[SIX_BIT_QUADS];

        for (size_t i = 0; i < SIX_BIT_WORDS; i++) {
            words[i] = *lane_word(strip, half * SIX_BIT_WORDS + i, lane);
            quads[i] = words[i] >> 2 & quad_mask(6);
        }
        quads[SIX_BIT_WORDS] = fourth_quad(words);
        memcpy(codes + half * sizeof quads, quads, sizeof quads);
    }
}

void strip_read_codes(const BlockFormat *format, const uint8_t *strip, size_t lane,
                      uint8_t *codes) {
    if (format->code_bits == 6) {
        read_six_bits(strip, lane, codes);
        return;
    }

    uint32_t low_bits = low_plane_bits(format->code_bits);
    uint32_t high_bits = format->code_bits - low_bits;

    for (size_t quad = 0; quad < STRIP_QUADS; quad++) {
        uint32_t word = read_quad(strip, lane, quad, low_bits);
        if (high_bits > 0)
            word |= read_quad(strip + low_bits * WORD_BYTES, lane, quad, high_bits) << low_bits;
        memcpy(codes + quad * QUAD_DEPTH, &word, sizeof word);
    }
}
