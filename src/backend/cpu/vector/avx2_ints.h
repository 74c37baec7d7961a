/* avx2_ints.h: Ints, which are 16 words or their 64 bytes, and Dots, their running dot products. */
#ifndef SNUG_BACKEND_CPU_VECTOR_AVX2_INTS_H
#define SNUG_BACKEND_CPU_VECTOR_AVX2_INTS_H

#include "backend/cpu/vector/avx2.h"

/* Dots that fit in registers beside a step's operands. */
#define DOT_SUMS_MAX 4
#define DOT_TILE_ROWS 4

typedef struct Ints {
    __m256i low;
    __m256i high;
} Ints;

static inline Ints ints_of(uint32_t word) {
    return (Ints){_mm256_set1_epi32((int)word), _mm256_set1_epi32((int)word)};
}

static inline Ints ints_load(const void *words) {
    const __m256i *halves = words;
    return (Ints){_mm256_loadu_si256(halves), _mm256_loadu_si256(halves + 1)};
}

static inline Ints ints_and(Ints a, Ints b) {
    return (Ints){_mm256_and_si256(a.low, b.low), _mm256_and_si256(a.high, b.high)};
}

static inline Ints ints_or(Ints a, Ints b) {
    return (Ints){_mm256_or_si256(a.low, b.low), _mm256_or_si256(a.high, b.high)};
}

static inline Ints ints_xor(Ints a, Ints b) {
    return (Ints){_mm256_xor_si256(a.low, b.low), _mm256_xor_si256(a.high, b.high)};
}

/* Each word, to the left, or to the right if `bits` is negative. Zeros come in. */
static inline Ints ints_shift(Ints a, int bits) {
    if (bits >= 0) return (Ints){_mm256_slli_epi32(a.low, bits), _mm256_slli_epi32(a.high, bits)};
    return (Ints){_mm256_srli_epi32(a.low, -bits), _mm256_srli_epi32(a.high, -bits)};
}

static inline Vec ints_to_floats(Ints a) {
    return (Vec){_mm256_cvtepi32_ps(a.low), _mm256_cvtepi32_ps(a.high)};
}

/* Rounds to 16 signed bytes, and returns their sum. */
static inline int32_t vec_store_bytes(int8_t *out, Vec a) {
    __m256i shorts = _mm256_packs_epi32(_mm256_cvtps_epi32(a.low), _mm256_cvtps_epi32(a.high));
    __m128i bytes = _mm_shuffle_epi32(
        _mm_packs_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1)), 0xD8);

    _mm_storeu_si128((__m128i *)out, bytes);
    return sum_of_bytes(bytes);
}

static inline float vec_largest(Vec a) {
    return largest_of_eight(_mm256_max_ps(a.low, a.high));
}

/* How far up in their bytes dots_add wants codes of `bits`. */
static inline uint32_t dots_lift(uint32_t bits) {
    (void)bits;
    return 0;
}

/* Unsigned codes of `bits`, as dots_add takes them. Here bytes are signed. */
static inline Ints dots_operand(Ints codes, uint32_t bits) {
    if (bits < 8) return codes;

    __m256i sign = _mm256_set1_epi8(INT8_MIN);
    return (Ints){_mm256_xor_si256(codes.low, sign), _mm256_xor_si256(codes.high, sign)};
}

typedef __m256i Table;

static inline Table table_of(const int8_t *values) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)values));
}

/* The same, as 8-bit codes, from nibbles that choose among a table's 16 values. */
static inline Ints dots_operand_from(Table table, Ints nibbles) {
    return (Ints){_mm256_shuffle_epi8(table, nibbles.low),
                  _mm256_shuffle_epi8(table, nibbles.high)};
}

/* The products of a strip of nibbles fit in 16 bits, so they are widened only at its end. */
static inline __m256i widen_pairs(__m256i pairs) {
    return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

static inline __m256i add_products(__m256i dots, __m256i operand, __m256i inputs, uint32_t bits) {
    __m256i pairs = bits < 8 ? _mm256_maddubs_epi16(operand, inputs)
                             : _mm256_maddubs_epi16(_mm256_abs_epi8(operand),
                                                    _mm256_sign_epi8(inputs, operand));
    dots = bits <= 4 ? _mm256_add_epi16(dots, pairs) : _mm256_add_epi32(dots, widen_pairs(pairs));

    /* Else the compiler regroups the sum, and spills every product. */
    __asm__ volatile("" : "+x"(dots));
    return dots;
}

/* Between dots_begin and dots_end, up to a strip of calls to dots_add give each output the dot
 * product of the inputs and its codes, counted from their middle. `bias` is the InputStrip's. */
static inline Ints dots_begin(const int32_t *bias, uint32_t bits) {
    (void)bias, (void)bits;
    return ints_of(0);
}

static inline Ints dots_add(Ints dots, Ints operand, const int8_t *quad, uint32_t bits) {
    __m256i inputs = _mm256_set1_epi32(load_quad(quad));
    return (Ints){add_products(dots.low, operand.low, inputs, bits),
                  add_products(dots.high, operand.high, inputs, bits)};
}

static inline Vec dots_end(Ints dots, const int32_t *bias, uint32_t bits) {
    if (bits == 8) return ints_to_floats(dots);
    if (bits <= 4) dots = (Ints){widen_pairs(dots.low), widen_pairs(dots.high)};

    __m256i start = _mm256_srai_epi32(_mm256_set1_epi32(*bias), 8 - (int)bits);
    return ints_to_floats(
        (Ints){_mm256_add_epi32(dots.low, start), _mm256_add_epi32(dots.high, start)});
}

#endif
