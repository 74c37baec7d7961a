#include "base/blocks.h"

#include "base/error.h"
#include "base/fp4.h"

#define F16_SIGN 0x8000

static const int8_t iq4_values[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

/* Twice E2M1, which makes it whole. */
static const int8_t mxfp4_values[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// clang-format off
const BlockFormat block_formats[BLOCK_TYPE_COUNT] = {
    /*                name    weights bytes code group factor */
    [BLOCK_Q8_0]   = {"Q8_0",    32,   34,   8,   32,   0, .has_minimum = false},
    [BLOCK_Q4_0]   = {"Q4_0",    32,   18,   4,   32,   0, .has_minimum = false},
    [BLOCK_Q4_1]   = {"Q4_1",    32,   20,   4,   32,   0, .has_minimum = true},
    [BLOCK_Q5_0]   = {"Q5_0",    32,   22,   5,   32,   0, .has_minimum = false},
    [BLOCK_Q5_1]   = {"Q5_1",    32,   24,   5,   32,   0, .has_minimum = true},
    [BLOCK_Q2_K]   = {"Q2_K",   256,   84,   2,   16,   4, .has_minimum = true},
    [BLOCK_Q3_K]   = {"Q3_K",   256,  110,   3,   16,   6, .has_minimum = false},
    [BLOCK_Q4_K]   = {"Q4_K",   256,  144,   4,   32,   6, .has_minimum = true},
    [BLOCK_Q5_K]   = {"Q5_K",   256,  176,   5,   32,   6, .has_minimum = true},
    [BLOCK_Q6_K]   = {"Q6_K",   256,  210,   6,   16,   8, .has_minimum = false},
    [BLOCK_IQ4_NL] = {"IQ4_NL",  32,   18,   4,   32,   0, .values = iq4_values},
    [BLOCK_IQ4_XS] = {"IQ4_XS", 256,  136,   4,   32,   6, .values = iq4_values},
    [BLOCK_MXFP4]  = {"MXFP4",   32,   17,   4,   32,   0, .values = mxfp4_values,
                      .scale_is_e8m0 = true},
};
// clang-format on

/* Some bits of every field. Each `span` bytes hold them for `span` fields in their lowest bits,
 * for the next `span` fields above those, and so on. */
typedef struct Plane {
    unsigned bits;
    size_t span;
    unsigned shift; /* Where the bits go in a field. The plane at 0 is read first. */
} Plane;

/* Returns what follows the plane. Inlined with constant sizes, its loops become vector code. */
static inline __attribute__((always_inline)) const uint8_t *
read_plane(const uint8_t *restrict in, Plane plane, uint8_t *restrict fields, size_t count) {
    size_t layers = 8 / plane.bits;

    for (size_t run = 0; run < count / plane.span; run++) {
        const uint8_t *bytes = in + run / layers * plane.span;
        uint8_t *out = fields + run * plane.span;

        for (size_t i = 0; i < plane.span; i++) {
            unsigned bits = bytes[i] >> run % layers * plane.bits & ((1U << plane.bits) - 1);
            out[i] = (uint8_t)(plane.shift > 0 ? out[i] | bits << plane.shift : bits);
        }
    }
    return in + count / layers;
}

static const uint8_t *read_half(const uint8_t *in, uint16_t *half) {
    memcpy(half, in, sizeof *half);
    return in + sizeof *half;
}

static const uint8_t *read_signed(const uint8_t *restrict in, uint8_t *restrict fields,
                                  size_t count) {
    for (size_t i = 0; i < count; i++) fields[i] = in[i] ^ 0x80;
    return in + count;
}

/* The K formats subtract their minimum. */
static const uint8_t *read_k_scales(const uint8_t *in, BlockFields *fields) {
    in = read_half(read_half(in, &fields->scale), &fields->minimum);
    fields->minimum ^= F16_SIGN;
    return in;
}

static void unpack_small(const BlockFormat *format, const uint8_t *in, BlockFields *fields) {
    if (format->scale_is_e8m0)
        fields->scale = *in++;
    else
        in = read_half(in, &fields->scale);
    if (format->has_minimum) in = read_half(in, &fields->minimum);

    if (format->code_bits == 8) {
        read_signed(in, fields->codes, 32);
    } else if (format->code_bits == 5) {
        read_plane(in + 4, (Plane){4, 16, 0}, fields->codes, 32);
        read_plane(in, (Plane){1, 1, 4}, fields->codes, 32);
    } else {
        read_plane(in, (Plane){4, 16, 0}, fields->codes, 32);
    }
}

static void unpack_q2_k(const uint8_t *in, BlockFields *fields) {
    for (size_t i = 0; i < 16; i++) {
        fields->factors[i] = in[i] & 0xF;
        fields->minimum_factors[i] = in[i] >> 4;
    }
    read_k_scales(read_plane(in + 16, (Plane){2, 32, 0}, fields->codes, 256), fields);
}

static void unpack_q3_k(const uint8_t *in, BlockFields *fields) {
    const uint8_t *rest = read_plane(in + 32, (Plane){2, 32, 0}, fields->codes, 256);
    read_plane(in, (Plane){1, 32, 2}, fields->codes, 256);

    rest = read_plane(rest, (Plane){4, 8, 0}, fields->factors, 16);
    rest = read_plane(rest, (Plane){2, 4, 4}, fields->factors, 16);
    read_half(rest, &fields->scale);
}

/* Four groups have a byte for each factor, and lend its top bits to the other four. */
static void unpack_q4_k_or_q5_k(const uint8_t *in, bool has_fifth_bit, BlockFields *fields) {
    in = read_k_scales(in, fields);

    for (size_t i = 0; i < 4; i++) {
        fields->factors[i] = in[i] & 63;
        fields->minimum_factors[i] = in[4 + i] & 63;
        fields->factors[4 + i] = (uint8_t)((in[8 + i] & 0xF) | in[i] >> 6 << 4);
        fields->minimum_factors[4 + i] = (uint8_t)(in[8 + i] >> 4 | in[4 + i] >> 6 << 4);
    }
    in += 12;

    read_plane(has_fifth_bit ? in + 32 : in, (Plane){4, 32, 0}, fields->codes, 256);
    if (has_fifth_bit) read_plane(in, (Plane){1, 32, 4}, fields->codes, 256);
}

static void unpack_q6_k(const uint8_t *in, BlockFields *fields) {
    in = read_plane(in, (Plane){4, 64, 0}, fields->codes, 256);
    in = read_plane(in, (Plane){2, 32, 4}, fields->codes, 256);
    read_half(read_signed(in, fields->factors, 16), &fields->scale);
}

static void unpack_iq4_xs(const uint8_t *in, BlockFields *fields) {
    in = read_half(in, &fields->scale);

    const uint8_t *codes = read_plane(in + 2, (Plane){4, 1, 0}, fields->factors, 8);
    read_plane(in, (Plane){2, 1, 4}, fields->factors, 8);
    read_plane(codes, (Plane){4, 16, 0}, fields->codes, 256);
}

void block_unpack(BlockType type, const uint8_t *block, BlockFields *fields) {
    CHECK(type > BLOCK_NONE && type < BLOCK_TYPE_COUNT);

    switch (type) {
    case BLOCK_Q2_K: unpack_q2_k(block, fields); break;
    case BLOCK_Q3_K: unpack_q3_k(block, fields); break;
    case BLOCK_Q4_K: unpack_q4_k_or_q5_k(block, false, fields); break;
    case BLOCK_Q5_K: unpack_q4_k_or_q5_k(block, true, fields); break;
    case BLOCK_Q6_K: unpack_q6_k(block, fields); break;
    case BLOCK_IQ4_XS: unpack_iq4_xs(block, fields); break;
    default: unpack_small(&block_formats[type], block, fields); break;
    }
}

GroupScale block_group_scale(const BlockFormat *format, const BlockFields *fields, size_t group) {
    float scale = format->scale_is_e8m0 ? e8m0_to_float((uint8_t)fields->scale) / 2
                                        : f16_to_float(fields->scale);
    float minimum = format->has_minimum ? f16_to_float(fields->minimum) : 0;
    if (format->factor_bits == 0) return (GroupScale){scale, minimum};

    scale *= (float)(fields->factors[group] - block_zero(format, format->factor_bits));
    if (format->has_minimum) minimum *= (float)fields->minimum_factors[group];
    return (GroupScale){scale, minimum};
}

void block_fields_to_floats(const BlockFormat *format, const BlockFields *fields, float *out) {
    int zero = block_zero(format, format->code_bits);

    for (size_t first = 0; first < format->weights; first += format->group) {
        GroupScale group = block_group_scale(format, fields, first / format->group);

        for (size_t i = first; i < first + format->group; i++) {
            int value = format->values ? format->values[fields->codes[i]] : fields->codes[i] - zero;
            out[i] = group.scale * (float)value + group.minimum;
        }
    }
}

void block_row_to_floats(BlockType type, const uint8_t *row, size_t columns, float *out) {
    const BlockFormat *format = &block_formats[type];
    BlockFields fields = {0};

    for (size_t at = 0; at < columns; at += format->weights, row += format->bytes) {
        block_unpack(type, row, &fields);
        block_fields_to_floats(format, &fields, out + at);
    }
}
