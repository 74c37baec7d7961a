/* Portable block kernels: the definition that the tuned ones are tested against. */
#include <math.h>

#include "backend/cpu/blocks/panel.h"

#define ROWS_MAX 32

static void to_strips(InputStrip *out, const float *in, size_t count) {
    for (const float *end = in + count; in < end; in += STRIP_DEPTH, out++) {
        float largest = 0;
        for (size_t i = 0; i < STRIP_DEPTH; i++)
            largest = fabsf(in[i]) <= largest ? largest : fabsf(in[i]);

        *out = (InputStrip){.scale = largest / 127};
        float inverse = largest > 1e-30F ? 127 / largest : 0;

        for (size_t i = 0; i < STRIP_DEPTH; i++) {
            out->codes[i] = (int8_t)lrintf(in[i] * inverse);
            out->biases[i / HALF_DEPTH] += INPUT_BIAS * out->codes[i];
            out->biases[BOTH_HALVES] += INPUT_BIAS * out->codes[i];
        }
        for (size_t i = 0; i <= BOTH_HALVES; i++)
            out->sums[i] = (float)out->biases[i] / INPUT_BIAS * out->scale;
    }
}

static void read_scales(SlabScales *out, size_t side, const BlockFormat *format,
                        const uint8_t *slab, size_t depth, const uint8_t *ahead) {
    (void)ahead;
    size_t groups = format->weights / format->group;
    float middle = format->has_minimum ? (float)(1 << format->code_bits) / 2 : 0;
    BlockFields fields = {0};

    for (size_t block = 0; block < depth / format->weights; block++) {
        for (size_t lane = 0; lane < PANEL_WIDTH; lane++) {
            slab_read_scales(format, slab, lane, block, &fields);

            for (size_t i = 0; i < groups; i++) {
                GroupScale group = block_group_scale(format, &fields, i);
                size_t column = side * PANEL_WIDTH + lane;

                out->scales[block * groups + i][column] = group.scale;
                out->minimums[block * groups + i][column] = group.minimum + middle * group.scale;
            }
        }
    }
}

static float strip_product(const BlockTile *tile, const int8_t *values, size_t row, size_t strip,
                           size_t column) {
    const InputStrip *input = (const InputStrip *)(tile->input + row * tile->input_stride) + strip;
    size_t depth = tile->format->group;
    size_t groups = STRIP_DEPTH / depth;
    float product = 0;

    for (size_t i = 0; i < groups; i++) {
        int32_t dot = 0;
        for (size_t k = i * depth; k < (i + 1) * depth; k++) dot += values[k] * input->codes[k];

        product += (float)dot * tile->scales->scales[strip * groups + i][column] * input->scale;
        product += tile->scales->minimums[strip * groups + i][column] *
                   input->sums[groups == 1 ? BOTH_HALVES : i];
    }
    return product;
}

static void read_values(const BlockTile *tile, size_t strip, size_t column, int8_t *values) {
    const BlockFormat *format = tile->format;
    const uint8_t *panel = tile->codes[column / PANEL_WIDTH];
    int middle = (1 << format->code_bits) / 2;

    uint8_t codes[STRIP_DEPTH];
    strip_read_codes(format, panel + strip * format->code_bits * WORD_BYTES, column % PANEL_WIDTH,
                     codes);

    for (size_t k = 0; k < STRIP_DEPTH; k++)
        values[k] = (int8_t)(format->values ? format->values[codes[k]] : codes[k] - middle);
}

static void multiply(const BlockTile *tile) {
    for (size_t column = 0; column < GROUP_WIDTH; column++) {
        float sums[ROWS_MAX] = {0};
        for (size_t row = 0; tile->carried && row < tile->rows; row++)
            sums[row] = tile->carried[row * GROUP_WIDTH + column];

        for (size_t strip = 0; strip < tile->strip_count; strip++) {
            int8_t values[STRIP_DEPTH];
            read_values(tile, strip, column, values);

            for (size_t row = 0; row < tile->rows; row++)
                sums[row] += strip_product(tile, values, row, strip, column);
        }

        for (size_t row = 0; row < tile->rows; row++) {
            float *out = tile->output + row * tile->output_stride + column;
            *out = tile->accumulates ? *out + sums[row] : sums[row];
        }
    }
}

const BlockKernels block_kernels_reference = {ROWS_MAX, to_strips, read_scales, multiply};
