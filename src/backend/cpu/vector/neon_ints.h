/* neon_ints.h: Ints and Dots, with or without the dot-product extension.
 * See avx2_ints.h for what each call means. */
#ifndef SNUG_BACKEND_CPU_VECTOR_NEON_INTS_H
#define SNUG_BACKEND_CPU_VECTOR_NEON_INTS_H

#include "backend/cpu/vector/neon.h"

/* Four rows' dots take 16 registers, so some float sums wait on the stack while a strip goes by.
 * That costs less than unpacking the codes again for fewer rows. */
#define DOT_SUMS_MAX 2
#define DOT_TILE_ROWS 4

static inline Ints ints_of(uint32_t word) {
    uint32x4_t spread = vdupq_n_u32(word);
    return (Ints){spread, spread, spread, spread};
}

static inline Ints ints_and(Ints a, Ints b) {
    return EACH_PAIR(Ints, vandq_u32, a, b);
}

static inline Ints ints_or(Ints a, Ints b) {
    return EACH_PAIR(Ints, vorrq_u32, a, b);
}

static inline Ints ints_xor(Ints a, Ints b) {
    return EACH_PAIR(Ints, veorq_u32, a, b);
}

/* The intrinsics take only literals, and the operators any constant. */
static inline uint32x4_t shift_words(uint32x4_t words, int bits) {
    return bits >= 0 ? words << bits : words >> -bits;
}

static inline Ints ints_shift(Ints a, int bits) {
    return EACH_WITH(Ints, shift_words, a, bits);
}

static inline float32x4_t signed_to_floats(uint32x4_t words) {
    return vcvtq_f32_s32(vreinterpretq_s32_u32(words));
}

static inline Vec ints_to_floats(Ints a) {
    return EACH(Vec, signed_to_floats, a);
}

static inline int16x8_t round_to_shorts(float32x4_t low, float32x4_t high) {
    return vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(low)), vcvtnq_s32_f32(high));
}

static inline int32_t vec_store_bytes(int8_t *out, Vec a) {
    int8x16_t bytes =
        vqmovn_high_s16(vqmovn_s16(round_to_shorts(a.q0, a.q1)), round_to_shorts(a.q2, a.q3));

    vst1q_s8(out, bytes);
    return vaddlvq_s8(bytes);
}

static inline float vec_largest(Vec a) {
    return vmaxvq_f32(vmaxq_f32(vmaxq_f32(a.q0, a.q1), vmaxq_f32(a.q2, a.q3)));
}

static inline uint32_t dots_lift(uint32_t bits) {
    (void)bits;
    return 0;
}

/* Both sides are signed here. Narrower codes read the same either way. */
static inline Ints dots_operand(Ints codes, uint32_t bits) {
    if (bits < 8) return codes;
    return EACH_WITH(Ints, veorq_u32, codes, vdupq_n_u32(0x80808080));
}

static inline uint32x4_t look_up(uint32x4_t nibbles, int8x16_t table) {
    return vreinterpretq_u32_s8(vqtbl1q_s8(table, vreinterpretq_u8_u32(nibbles)));
}

typedef int8x16_t Table;

static inline Table table_of(const int8_t *values) {
    return vld1q_s8(values);
}

static inline Ints dots_operand_from(Table table, Ints nibbles) {
    return EACH_WITH(Ints, look_up, nibbles, table);
}

static inline Ints dots_begin(const int32_t *bias, uint32_t bits) {
    return ints_of(bits == 8 ? 0 : (uint32_t)(*bias >> (8 - bits)));
}

#ifdef __ARM_FEATURE_DOTPROD

/* By lane, so that the inputs need only a plain load, and in place. */
static inline uint32x4_t add_products(uint32x4_t dots, uint32x4_t operand, int32_t inputs) {
    __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(dots) : "w"(operand), "w"(inputs));
    return dots;
}

#else

/* No input is -128, so two products fit in 16 bits. */
static inline uint32x4_t add_products(uint32x4_t dots, uint32x4_t operand, int32_t inputs) {
    int8x16_t codes = vreinterpretq_s8_u32(operand);
    int8x16_t spread = vreinterpretq_s8_s32(vdupq_n_s32(inputs));
    int16x8_t pairs =
        vpaddq_s16(vmull_s8(vget_low_s8(codes), vget_low_s8(spread)), vmull_high_s8(codes, spread));

    __asm__ volatile("sadalp %0.4s, %1.8h" : "+w"(dots) : "w"(pairs));
    return dots;
}

#endif

static inline Ints dots_add(Ints dots, Ints operand, const int8_t *quad, uint32_t bits) {
    (void)bits;
    int32_t inputs;
    memcpy(&inputs, quad, sizeof inputs);

    return (Ints){
        add_products(dots.q0, operand.q0, inputs), add_products(dots.q1, operand.q1, inputs),
        add_products(dots.q2, operand.q2, inputs), add_products(dots.q3, operand.q3, inputs)};
}

static inline Vec dots_end(Ints dots, const int32_t *bias, uint32_t bits) {
    (void)bias, (void)bits;
    return ints_to_floats(dots);
}

#endif
