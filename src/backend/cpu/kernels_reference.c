/* Portable kernels: the definition that the tuned ones are tested against. */
#include <math.h>

#include "backend/cpu/kernels.h"
#include "base/fp8.h"

static inline void add_depths(const Tile *tile, DType dtype, size_t row, size_t panel,
                              float *sums) {
    const float *input = (const float *)tile->input + row * tile->input_stride;

    for (size_t k = 0; k < tile->depth; k++) {
        const uint8_t *weights = tile->panels + panel * tile->panel_stride;
        size_t depth = k;

        if (tile->pages) {
            weights = tile->pages[k / KV_PAGE_TOKENS] + (weights - tile->pages[0]);
            depth = k % KV_PAGE_TOKENS;
        }
        for (size_t lane = 0; lane < PANEL_WIDTH; lane++)
            sums[lane] += input[k] * dtype_load(dtype, weights, panel_index(dtype, lane, depth));
    }
}

static inline void multiply(const Tile *tile, DType dtype) {
    for (size_t row = 0; row < tile->rows; row++) {
        for (size_t panel = 0; panel < GROUP_PANELS; panel++) {
            float *output = tile->output + row * tile->output_stride + panel * PANEL_WIDTH;
            float sums[PANEL_WIDTH] = {0};

            if (tile->continues) memcpy(sums, output, sizeof sums);
            add_depths(tile, dtype, row, panel, sums);

            for (size_t lane = 0; lane < PANEL_WIDTH; lane++) {
                if (tile->scales) sums[lane] *= tile->scales[panel * PANEL_WIDTH + lane];
                output[lane] = tile->accumulates ? output[lane] + sums[lane] : sums[lane];
            }
        }
    }
}

static void multiply_bf16(const Tile *tile) {
    multiply(tile, DTYPE_BF16);
}

static void multiply_f16(const Tile *tile) {
    multiply(tile, DTYPE_F16);
}

static void multiply_f32(const Tile *tile) {
    multiply(tile, DTYPE_F32);
}

static void expand(void *out, DType dtype, const Codes *codes) {
    CHECK(dtype == DTYPE_F32);

    for (size_t k = 0; k < codes->depth; k++)
        for (size_t lane = 0; lane < PANEL_WIDTH; lane++)
            ((float *)out)[panel_index(DTYPE_F32, lane, k)] =
                panel_code_value(codes->encoding, codes->bytes, lane, k);
}

static void widen_panel(float *out, const uint8_t *panel, size_t depth) {
    for (size_t k = 0; k < depth; k++)
        for (size_t lane = 0; lane < PANEL_WIDTH; lane++)
            out[panel_index(DTYPE_F32, lane, k)] =
                dtype_load(DTYPE_BF16, panel, panel_index(DTYPE_BF16, lane, k));
}

static void to_bf16(uint16_t *out, const float *in, size_t count) {
    for (size_t i = 0; i < count; i++) out[i] = bf16_from_float(in[i]);
}

static void fp8_to_bf16(uint16_t *restrict out, const uint8_t *restrict in, size_t count) {
    for (size_t i = 0; i < count; i++) out[i] = (uint16_t)(float_bits(fp8_to_float(in[i])) >> 16);
}

static void rms_norm(float *out, const float *in, const float *weight, float epsilon,
                     size_t count) {
    double squares = 0;
    for (size_t i = 0; i < count; i++) squares += (double)in[i] * in[i];

    float scale = 1 / sqrtf((float)(squares / (double)count) + epsilon);
    for (size_t i = 0; i < count; i++) out[i] = in[i] * scale * weight[i];
}

static float max(const float *in, size_t count) {
    float largest = -INFINITY;
    for (size_t i = 0; i < count; i++) largest = in[i] > largest ? in[i] : largest;
    return largest;
}

static float exp_sum(float *out, const float *in, float shift, float scale, size_t count) {
    double sum = 0;

    for (size_t i = 0; i < count; i++) {
        float argument = (in[i] - shift) * scale;
        out[i] = argument >= EXP_CUTOFF ? expf(argument) : 0;
        sum += out[i];
    }
    return (float)sum;
}

static float weigh(void *out, const float *in, float shift, float scale, size_t count) {
    return exp_sum(out, in, shift, scale, count);
}

static void swiglu(float *out, const float *gate, const float *up) {
    for (size_t i = 0; i < PANEL_WIDTH; i++) out[i] = gate[i] / (1 + expf(-gate[i])) * up[i];
}

const Kernels kernels_reference = {
    .name = "reference",
    .multipliers[DTYPE_BF16] = {DTYPE_F32, TILE_ROWS_MAX, multiply_bf16},
    .multipliers[DTYPE_F16] = {DTYPE_F32, TILE_ROWS_MAX, multiply_f16},
    .multipliers[DTYPE_F32] = {DTYPE_F32, TILE_ROWS_MAX, multiply_f32},
    .blocks = &block_kernels_reference,
    .expand = expand,
    .widen_panel = widen_panel,
    .to_bf16 = to_bf16,
    .fp8_to_bf16 = fp8_to_bf16,
    .rms_norm = rms_norm,
    .max = max,
    .exp_sum = exp_sum,
    .weigh = weigh,
    .swiglu = swiglu,
};
