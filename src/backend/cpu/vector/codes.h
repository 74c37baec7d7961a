/* codes.h: the kernels for quantized panels, for whichever Vec was included before it. */
#ifndef SNUG_BACKEND_CPU_VECTOR_CODES_H
#define SNUG_BACKEND_CPU_VECTOR_CODES_H

#include "backend/cpu/vector/multiply.h"

/* A run is what shares a turn of the outer loops: a word of FP8, or a group of FP4. */
SPECIALISED size_t run_depth(Encoding encoding) {
    return max_u32(encoding_fp4_group(encoding), FP8_WORD_DEPTHS);
}

SPECIALISED size_t word_depth(Encoding encoding) {
    return encoding_fp4_group(encoding) > 0 ? FP4_WORD_DEPTHS : FP8_WORD_DEPTHS;
}

SPECIALISED Vec load_group_scales(Encoding encoding, const uint8_t *run) {
    if (encoding == ENCODING_MXFP4) return vec_mul(vec_load_e8m0(run), vec_of(1 / VEC_FP4_GROWTH));
    if (encoding == ENCODING_NVFP4)
        return vec_mul(vec_from_f16(f16_from_fp8(run)), vec_of(FP8_SHRINK / VEC_FP4_GROWTH));
    return vec_of(1);
}

/* Depth `index` of a word. */
SPECIALISED Vec load_codes(Encoding encoding, const uint8_t *word, size_t index, Vec scales) {
    if (encoding_fp4_group(encoding) > 0) return vec_mul(vec_load_fp4(word, index), scales);
    return vec_from_f16(f16_from_fp8_pairs(word, index == 1));
}

SPECIALISED void fetch_run(Encoding encoding, const uint8_t *run) {
    size_t bytes = panel_code_bytes(encoding, run_depth(encoding));
    UNROLLED for (size_t at = 0; at < bytes; at += CACHE_LINE) __builtin_prefetch(run + at, 0, 3);
}

SPECIALISED void store_pair(DType dtype, float *out, Vec first, Vec second) {
#ifdef VEC_MULTIPLIES_BF16
    if (dtype == DTYPE_BF16) {
        vec_store(out, vec_pair_bf16(first, second));
        return;
    }
#endif
    (void)dtype;
    vec_store(out, first);
    vec_store(out + PANEL_WIDTH, second);
}

SPECIALISED void expand_as(float *restrict out, DType dtype, Encoding encoding, Codes codes) {
    size_t run_bytes = panel_code_bytes(encoding, run_depth(encoding));

    for (size_t k = 0, at = 0; k < codes.depth; k += run_depth(encoding), at += run_bytes) {
        Vec scales = load_group_scales(encoding, codes.bytes + at);
        fetch_run(encoding, codes.prefetch + at);

        for (size_t first = 0; first < run_depth(encoding); first += word_depth(encoding)) {
            const uint8_t *word = codes.bytes + at + panel_word_offset(encoding, 0, first);

            /* All loads come first, as a store could change the word for all the compiler knows. */
            Vec weights[FP4_WORD_DEPTHS];
            UNROLLED for (size_t i = 0; i < word_depth(encoding); i++) weights[i] =
                load_codes(encoding, word, i, scales);

            UNROLLED for (size_t i = 0; i < word_depth(encoding); i += 2) {
                store_pair(dtype, out, weights[i], weights[i + 1]);
                out += panel_bytes(dtype, 2) / sizeof *out;
            }
        }
    }
}

SPECIALISED void expand_to(void *out, DType dtype, const Codes *codes) {
    switch (codes->encoding) {
    case ENCODING_MXFP4: expand_as(out, dtype, ENCODING_MXFP4, *codes); break;
    case ENCODING_NVFP4: expand_as(out, dtype, ENCODING_NVFP4, *codes); break;
    default: expand_as(out, dtype, ENCODING_FP8_ROWS, *codes); break;
    }
}

static void expand(void *out, DType dtype, const Codes *codes) {
#ifdef VEC_MULTIPLIES_BF16
    if (dtype == DTYPE_BF16) {
        expand_to(out, DTYPE_BF16, codes);
        return;
    }
#endif
    CHECK(dtype == DTYPE_F32);
    expand_to(out, DTYPE_F32, codes);
}

#ifdef VEC_MULTIPLIES_BF16
#define STEP_DEPTHS 2
#else
#define STEP_DEPTHS 1
#endif

/* Adds STEP_DEPTHS from `index` on, of each panel's word, in the way that add_pair does. */
SPECIALISED void add_step(Sums sums, const Tile *tile, Block block, Encoding encoding,
                          const uint8_t *words, const Vec *scales, size_t k, size_t index) {
    UNROLLED for (size_t p = 0; p < block.panels; p++) {
        const uint8_t *word = words + p * tile->panel_stride;
        Vec weights = load_codes(encoding, word, index, scales[p]);

#ifdef VEC_MULTIPLIES_BF16
        weights = vec_pair_bf16(weights, load_codes(encoding, word, index + 1, scales[p]));
#endif

        UNROLLED for (size_t row = 0; row < block.rows; row++) {
            size_t at = row * tile->input_stride + k + index;
#ifdef VEC_MULTIPLIES_BF16
            sums[row][p] = vec_dot_bf16((const uint16_t *)tile->input + at, &weights, sums[row][p]);
#else
            sums[row][p] = vec_accumulate(sums[row][p], ((const float *)tile->input)[at], weights);
#endif
        }
    }
}

SPECIALISED void multiply_code_block(const Tile *shared, Encoding encoding, Block block,
                                     size_t first_panel) {
    const Tile tile = *shared;
    size_t run_bytes = panel_code_bytes(encoding, run_depth(encoding));
    size_t at = first_panel * tile.panel_stride;

    Sums sums;
    clear_sums(sums, block);

    for (size_t k = 0; k < tile.depth; k += run_depth(encoding), at += run_bytes) {
        Vec scales[GROUP_PANELS];
        UNROLLED for (size_t p = 0; p < block.panels; p++) {
            scales[p] = load_group_scales(encoding, tile.panels + at + p * tile.panel_stride);
            fetch_run(encoding, tile.prefetch + at + p * tile.panel_stride);
        }

        ROLLED for (size_t first = 0; first < run_depth(encoding); first += word_depth(encoding)) {
            const uint8_t *words = tile.panels + at + panel_word_offset(encoding, 0, first);

            UNROLLED for (size_t i = 0; i < word_depth(encoding); i += STEP_DEPTHS)
                add_step(sums, &tile, block, encoding, words, scales, k + first, i);
        }
    }
    store_sums(&tile, block, first_panel, sums);
}

/* Decoding takes about half of the registers. */
SPECIALISED void multiply_code_rows(const Tile *tile, Encoding encoding, size_t rows) {
    size_t panels = rows * GROUP_PANELS <= VEC_SUMS_MAX / 2 ? GROUP_PANELS : 1;

    for (size_t first = 0; first < GROUP_PANELS; first += panels)
        multiply_code_block(tile, encoding, (Block){BF16_INPUT, rows, panels}, first);
}

SPECIALISED void multiply_codes_as(const Tile *tile, Encoding encoding) {
    _Static_assert(TILE_STREAMING_ROWS == 3, "each count of rows has a case");

    switch (tile->rows) {
    case 1: multiply_code_rows(tile, encoding, 1); break;
    case 2: multiply_code_rows(tile, encoding, 2); break;
    case 3: multiply_code_rows(tile, encoding, 3); break;
    default: CHECK(tile->rows == 0);
    }
}

static void multiply_codes(const Tile *tile, Encoding encoding) {
    switch (encoding) {
    case ENCODING_MXFP4: multiply_codes_as(tile, ENCODING_MXFP4); break;
    case ENCODING_NVFP4: multiply_codes_as(tile, ENCODING_NVFP4); break;
    default: multiply_codes_as(tile, ENCODING_FP8_ROWS); break;
    }
}

static void widen_panel(float *out, const uint8_t *panel, size_t depth) {
    for (size_t k = 0; k < depth; k += 2, panel += panel_bytes(DTYPE_BF16, 2))
        store_pair(DTYPE_F32, out + k * PANEL_WIDTH, vec_load_bf16(panel, false),
                   vec_load_bf16(panel, true));
}

#endif
