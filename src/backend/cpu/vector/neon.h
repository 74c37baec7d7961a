/* neon.h: a Vec of 16 floats in four NEON registers. See avx2.h for what each call means. */
#ifndef SNUG_BACKEND_CPU_VECTOR_NEON_H
#define SNUG_BACKEND_CPU_VECTOR_NEON_H

#include <arm_neon.h>

#include "backend/cpu/kernels.h"

/* Sums take 24 of the 32 registers, and a step's weights four. */
#define VEC_SUMS_MAX 6
#define VEC_TILE_ROWS 6

typedef struct Vec {
    float32x4_t q0, q1, q2, q3;
} Vec;

/* The call on each register, for a type with four of them. */
#define EACH(Type, call, a) ((Type){call((a).q0), call((a).q1), call((a).q2), call((a).q3)})
#define EACH_WITH(Type, call, a, ...)                                                              \
    ((Type){call((a).q0, __VA_ARGS__), call((a).q1, __VA_ARGS__), call((a).q2, __VA_ARGS__),       \
            call((a).q3, __VA_ARGS__)})
#define EACH_PAIR(Type, call, a, b)                                                                \
    ((Type){call((a).q0, (b).q0), call((a).q1, (b).q1), call((a).q2, (b).q2), call((a).q3, (b).q3)})

/* 16 words, or their 64 bytes. */
typedef struct Ints {
    uint32x4_t q0, q1, q2, q3;
} Ints;

static inline uint32x4_t load_words(const uint8_t *bytes) {
    return vreinterpretq_u32_u8(vld1q_u8(bytes));
}

static inline Ints ints_load(const void *words) {
    const uint8_t *at = words;
    return (Ints){load_words(at), load_words(at + 16), load_words(at + 32), load_words(at + 48)};
}

static inline Vec vec_of(float value) {
    float32x4_t spread = vdupq_n_f32(value);
    return (Vec){spread, spread, spread, spread};
}

static inline Vec vec_load(const float *values) {
    return (Vec){vld1q_f32(values), vld1q_f32(values + 4), vld1q_f32(values + 8),
                 vld1q_f32(values + 12)};
}

static inline void vec_store(float *out, Vec a) {
    vst1q_f32(out, a.q0);
    vst1q_f32(out + 4, a.q1);
    vst1q_f32(out + 8, a.q2);
    vst1q_f32(out + 12, a.q3);
}

/* The bits of 16 F16. */
typedef struct Halves {
    uint16x8_t low;
    uint16x8_t high;
} Halves;

static inline Halves halves_load(const void *values) {
    const uint8_t *at = values;
    return (Halves){vreinterpretq_u16_u8(vld1q_u8(at)), vreinterpretq_u16_u8(vld1q_u8(at + 16))};
}

static inline Vec vec_from_f16(Halves halves) {
    float16x8_t low = vreinterpretq_f16_u16(halves.low);
    float16x8_t high = vreinterpretq_f16_u16(halves.high);
    return (Vec){vcvt_f32_f16(vget_low_f16(low)), vcvt_high_f32_f16(low),
                 vcvt_f32_f16(vget_low_f16(high)), vcvt_high_f32_f16(high)};
}

static inline Vec vec_load_f16(const void *values) {
    return vec_from_f16(halves_load(values));
}

/* E4M3 as F16, shrunk by FP8_SHRINK: see x86.h. */
static inline uint16x8_t f16_from_high_bytes(uint16x8_t words) {
    int16x8_t shifted = vshrq_n_s16(vreinterpretq_s16_u16(words), 1);
    return vandq_u16(vreinterpretq_u16_s16(shifted), vdupq_n_u16(0xBF80));
}

static inline Halves f16_from_fp8_pairs(const void *pairs, bool second) {
    Halves words = halves_load(pairs);
    if (!second) words = (Halves){vshlq_n_u16(words.low, 8), vshlq_n_u16(words.high, 8)};
    return (Halves){f16_from_high_bytes(words.low), f16_from_high_bytes(words.high)};
}

static inline Halves f16_from_fp8(const void *bytes) {
    uint8x16_t codes = vld1q_u8(bytes);
    return (Halves){f16_from_high_bytes(vshll_n_u8(vget_low_u8(codes), 8)),
                    f16_from_high_bytes(vshll_high_n_u8(codes, 8))};
}

/* Interleaving with zeros runs on every vector unit, and a shift on only half of them. */
static inline float32x4_t widen_bf16(uint32x4_t pairs, bool second) {
    uint16x8_t halves = vreinterpretq_u16_u32(pairs);
    uint16x8_t zeros = vdupq_n_u16(0);
    return vreinterpretq_f32_u16(second ? vtrn2q_u16(zeros, halves) : vtrn1q_u16(zeros, halves));
}

static inline Vec vec_load_bf16(const void *pairs, bool second) {
    Ints words = ints_load(pairs);
    return EACH_WITH(Vec, widen_bf16, words, second);
}

static inline float32x4_t as_exponents(uint32x4_t words) {
    return vreinterpretq_f32_u32(vshlq_n_u32(words, 23));
}

static inline Vec vec_load_e8m0(const uint8_t *bytes) {
    uint16x8_t low = vmovl_u8(vld1_u8(bytes));
    uint16x8_t high = vmovl_u8(vld1_u8(bytes + 8));
    Ints words = {vmovl_u16(vget_low_u16(low)), vmovl_high_u16(low), vmovl_u16(vget_low_u16(high)),
                  vmovl_high_u16(high)};
    return EACH(Vec, as_exponents, words);
}

/* Twice an E2M1 is a small integer, which is read from the top byte of a word. */
#define VEC_FP4_GROWTH 0x1p25F

static inline float32x4_t widen_fp4(uint32x4_t words, size_t index) {
    const int8x16_t doubled = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

    /* The compiler shares these steps between the four indexes that have the same ones. */
    uint8x16_t both = vreinterpretq_u8_u32(words);
    uint8x16_t nibbles = index / 4 ? vshrq_n_u8(both, 4) : vandq_u8(both, vdupq_n_u8(0xF));
    int8x16_t bytes = vqtbl1q_s8(doubled, nibbles);

    /* A choice past the end gives zero. */
    uint32_t top = (uint32_t)(index % 4) << 24 | 0xFFFFFF;
    uint32x4_t choices = {top, top + (4 << 24), top + (8 << 24), top + (12 << 24)};
    return vcvtq_f32_s32(vreinterpretq_s32_s8(vqtbl1q_s8(bytes, vreinterpretq_u8_u32(choices))));
}

static inline Vec vec_load_fp4(const void *words, size_t index) {
    Ints loaded = ints_load(words);
    return EACH_WITH(Vec, widen_fp4, loaded, index);
}

/* As bf16_from_float. */
static inline uint16x4_t narrow_to_bf16(float32x4_t a) {
    uint32x4_t bits = vreinterpretq_u32_f32(a);
    uint32x4_t odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    uint16x4_t rounded = vaddhn_u32(bits, vaddq_u32(odd, vdupq_n_u32(0x7FFF)));
    return vbsl_u16(vmovn_u32(vceqq_f32(a, a)), rounded, vdup_n_u16(0x7FC0));
}

static inline void vec_store_bf16(uint16_t *out, Vec a) {
    vst1q_u16(out, vcombine_u16(narrow_to_bf16(a.q0), narrow_to_bf16(a.q1)));
    vst1q_u16(out + 8, vcombine_u16(narrow_to_bf16(a.q2), narrow_to_bf16(a.q3)));
}

static inline Vec vec_add(Vec a, Vec b) {
    return EACH_PAIR(Vec, vaddq_f32, a, b);
}

static inline Vec vec_sub(Vec a, Vec b) {
    return EACH_PAIR(Vec, vsubq_f32, a, b);
}

static inline Vec vec_mul(Vec a, Vec b) {
    return EACH_PAIR(Vec, vmulq_f32, a, b);
}

static inline Vec vec_div(Vec a, Vec b) {
    return EACH_PAIR(Vec, vdivq_f32, a, b);
}

static inline Vec vec_max(Vec a, Vec b) {
    return EACH_PAIR(Vec, vmaxnmq_f32, a, b);
}

static inline Vec vec_min(Vec a, Vec b) {
    return EACH_PAIR(Vec, vminnmq_f32, a, b);
}

static inline Vec vec_fma(Vec a, Vec b, Vec c) {
    return (Vec){vfmaq_f32(c.q0, a.q0, b.q0), vfmaq_f32(c.q1, a.q1, b.q1),
                 vfmaq_f32(c.q2, a.q2, b.q2), vfmaq_f32(c.q3, a.q3, b.q3)};
}

/* By lane, so that the value needs only a plain load. The compiler would spread it first. */
static inline float32x4_t add_scaled(float32x4_t sums, float value, float32x4_t weights) {
    __asm__ volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sums) : "w"(weights), "w"(value));
    return sums;
}

static inline Vec vec_accumulate(Vec sums, float value, Vec weights) {
    return (Vec){add_scaled(sums.q0, value, weights.q0), add_scaled(sums.q1, value, weights.q1),
                 add_scaled(sums.q2, value, weights.q2), add_scaled(sums.q3, value, weights.q3)};
}

static inline Vec vec_low_bits_to_exponent(Vec a) {
    Ints bits = EACH(Ints, vreinterpretq_u32_f32, a);
    return EACH(Vec, as_exponents, bits);
}

static inline Vec vec_where_at_least(Vec a, Vec b, Vec value) {
    Ints mask = EACH_PAIR(Ints, vcgeq_f32, a, b);
    Ints bits = EACH(Ints, vreinterpretq_u32_f32, value);
    Ints kept = EACH_PAIR(Ints, vandq_u32, mask, bits);
    return EACH(Vec, vreinterpretq_f32_u32, kept);
}

#endif
