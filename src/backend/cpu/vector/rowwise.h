/* rowwise.h: the kernels that work along one row, for whichever Vec was included before it. */
#ifndef SNUG_BACKEND_CPU_VECTOR_ROWWISE_H
#define SNUG_BACKEND_CPU_VECTOR_ROWWISE_H

#include <math.h>

#include "backend/cpu/vector/specialise.h"
#include "base/fp8.h"

#define LANES PANEL_WIDTH

/* Up to a Vec of the `left` values, with `fill` in the lanes past them. */
static inline Vec load_some(const float *values, size_t left, float fill) {
    if (left >= LANES) return vec_load(values);

    float padded[LANES];
    vec_store(padded, vec_of(fill));
    memcpy(padded, values, left * sizeof *values);
    return vec_load(padded);
}

static inline void store_some(float *out, size_t left, Vec a) {
    if (left >= LANES) {
        vec_store(out, a);
        return;
    }

    float padded[LANES];
    vec_store(padded, a);
    memcpy(out, padded, left * sizeof *out);
}

/* A quarter of a Vec, in the compiler's own vectors, which it keeps in registers. */
typedef float Four __attribute__((vector_size(4 * sizeof(float))));

static inline float sum_lanes(Vec a) {
    Four fours[LANES / 4];
    vec_store((float *)fours, a);

    Four sums = (fours[0] + fours[2]) + (fours[1] + fours[3]);
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

static inline float larger(float a, float b) {
    return a > b ? a : b;
}

static inline float largest_lane(Vec a) {
    float lanes[LANES];
    vec_store(lanes, a);

    UNROLLED for (size_t i = 0; i < 8; i++) lanes[i] = larger(lanes[i], lanes[i + 8]);
    UNROLLED for (size_t i = 0; i < 4; i++) lanes[i] = larger(lanes[i], lanes[i + 4]);
    return larger(larger(lanes[0], lanes[2]), larger(lanes[1], lanes[3]));
}

/* exp(x) = 2^n exp(r), with n the integer nearest to x / ln 2, and a Taylor series for exp(r).
 * Good to 3e-7 for |x| up to 87. */
static inline Vec vec_exp(Vec x) {
    /* Adding 1.5 * 2^23 rounds to an integer, and leaves n + 127 in the lowest bits. */
    Vec rounder = vec_of(0x1.8p23F + 127);
    Vec biased = vec_fma(x, vec_of((float)M_LOG2E), rounder);
    Vec n = vec_sub(biased, rounder);

    /* ln 2 in two parts, as one float would lose the remainder. */
    Vec r = vec_fma(n, vec_of(-0.693359375F), x);
    r = vec_fma(n, vec_of(2.12194440e-4F), r);

    Vec series = vec_of(1.0F / 720);
    series = vec_fma(series, r, vec_of(1.0F / 120));
    series = vec_fma(series, r, vec_of(1.0F / 24));
    series = vec_fma(series, r, vec_of(1.0F / 6));
    series = vec_fma(series, r, vec_of(1.0F / 2));
    series = vec_fma(series, r, vec_of(1));
    series = vec_fma(series, r, vec_of(1));
    return vec_mul(series, vec_low_bits_to_exponent(biased));
}

static void to_bf16(uint16_t *out, const float *in, size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) vec_store_bf16(out + i, vec_load(in + i));
    for (; i < count; i++) out[i] = bf16_from_float(in[i]);
}

static void fp8_to_bf16(uint16_t *restrict out, const uint8_t *restrict in, size_t count) {
    for (size_t i = 0; i < count; i++) out[i] = (uint16_t)(float_bits(fp8_to_float(in[i])) >> 16);
}

static void rms_norm(float *out, const float *in, const float *weight, float epsilon,
                     size_t count) {
    Vec squares = vec_of(0);
    for (size_t i = 0; i < count; i += LANES) {
        Vec x = load_some(in + i, count - i, 0);
        squares = vec_fma(x, x, squares);
    }

    Vec scale = vec_of(1 / sqrtf(sum_lanes(squares) / (float)count + epsilon));
    for (size_t i = 0; i < count; i += LANES) {
        Vec scaled = vec_mul(load_some(in + i, count - i, 0), scale);
        store_some(out + i, count - i, vec_mul(scaled, load_some(weight + i, count - i, 0)));
    }
}

static float max(const float *in, size_t count) {
    Vec largest = vec_of(-INFINITY);
    size_t i = 0;

    for (; i + LANES <= count; i += LANES) largest = vec_max(vec_load(in + i), largest);
    if (i < count) largest = vec_max(load_some(in + i, count - i, -INFINITY), largest);
    return largest_lane(largest);
}

static inline Vec shifted_exp(Vec in, float shift, float scale) {
    Vec cutoff = vec_of(EXP_CUTOFF);
    Vec x = vec_mul(vec_sub(in, vec_of(shift)), vec_of(scale));
    return vec_where_at_least(x, cutoff, vec_exp(vec_max(x, cutoff)));
}

static float exp_sum(float *out, const float *in, float shift, float scale, size_t count) {
    Vec sum = vec_of(0);

    for (size_t i = 0; i < count; i += LANES) {
        Vec value = shifted_exp(load_some(in + i, count - i, -INFINITY), shift, scale);
        store_some(out + i, count - i, value);
        sum = vec_add(sum, value);
    }
    return sum_lanes(sum);
}

static float weigh(void *out, const float *in, float shift, float scale, size_t count) {
    Vec sum = vec_of(0);

    for (size_t i = 0; i < count; i += LANES) {
        Vec value = shifted_exp(vec_load(in + i), shift, scale);
        sum = vec_add(sum, value);
#ifdef VEC_MULTIPLIES_BF16
        vec_store_bf16((uint16_t *)out + i, value);
#else
        vec_store((float *)out + i, value);
#endif
    }
    return sum_lanes(sum);
}

static void swiglu(float *out, const float *gate, const float *up) {
    Vec g = vec_load(gate);
    Vec exponent = vec_min(vec_max(vec_sub(vec_of(0), g), vec_of(EXP_CUTOFF)), vec_of(-EXP_CUTOFF));
    Vec silu = vec_div(g, vec_add(vec_of(1), vec_exp(exponent)));
    vec_store(out, vec_mul(silu, vec_load(up)));
}

#endif
