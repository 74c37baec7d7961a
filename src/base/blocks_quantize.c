/* Rounds weights to Q8_0 or Q4_0. */
#include <math.h>

#include "base/blocks.h"
#include "base/dtype.h"
#include "base/error.h"

#define WEIGHTS 32
#define LANES 8 /* Partial sums, so that the compiler can keep them in a vector. */

/* Adding and removing this rounds a small float to a whole number. */
#define ROUNDER 0x1.8p23F

typedef struct Rounding {
    float scale;
    float levels[WEIGHTS];
    float fit; /* The larger, the smaller the squared error. */
} Rounding;

static float farthest_from_zero(const float *values) {
    float low = 0;
    float high = 0;

    for (size_t i = 0; i < WEIGHTS; i++) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
    }
    return -low > high ? low : high;
}

/* Rounds to levels from -`reach` to `reach` - 1, and then finds their best scale. */
static void round_by(Rounding *restrict out, const float *restrict values, float inverse_step,
                     float reach) {
    for (size_t i = 0; i < WEIGHTS; i++) {
        float level = values[i] * inverse_step + ROUNDER - ROUNDER;
        level = level > -reach ? level : -reach;
        out->levels[i] = level < reach - 1 ? level : reach - 1;
    }

    float products[LANES] = {0};
    float squares[LANES] = {0};
    for (size_t first = 0; first < WEIGHTS; first += LANES) {
        for (size_t i = 0; i < LANES; i++) {
            products[i] += values[first + i] * out->levels[first + i];
            squares[i] += out->levels[first + i] * out->levels[first + i];
        }
    }

    for (size_t i = 1; i < LANES; i++) {
        products[0] += products[i];
        squares[0] += squares[i];
    }
    out->scale = squares[0] > 0 ? products[0] / squares[0] : 0;
    out->fit = out->scale * products[0];
}

/* The largest weight lands on the lowest level, which has no twin above zero, or near it. */
static Rounding round_block(const float *values, float reach) {
    static const float landings[] = {0, -0.5F, 0.5F};
    float largest = farthest_from_zero(values);
    Rounding best;

    for (size_t i = 0; i < sizeof landings / sizeof *landings; i++) {
        Rounding trial;
        round_by(&trial, values, fabsf(largest) > 1e-30F ? (landings[i] - reach) / largest : 0,
                 reach);
        if (i == 0 || trial.fit > best.fit) best = trial;
    }
    return best;
}

void block_row_from_floats(BlockType type, const float *values, size_t columns, uint8_t *row) {
    CHECK(type == BLOCK_Q8_0 || type == BLOCK_Q4_0);

    for (size_t at = 0; at < columns; at += WEIGHTS, row += block_formats[type].bytes) {
        Rounding block = round_block(values + at, type == BLOCK_Q8_0 ? 128 : 8);
        uint16_t scale = f16_from_float(block.scale);
        memcpy(row, &scale, sizeof scale);
        uint8_t *codes = row + sizeof scale;

        if (type == BLOCK_Q8_0)
            for (size_t i = 0; i < WEIGHTS; i++) codes[i] = (uint8_t)(int)block.levels[i];
        else
            for (size_t i = 0; i < WEIGHTS / 2; i++)
                codes[i] = (uint8_t)(block.levels[i] + 8 + 16 * (block.levels[i + 16] + 8));
    }
}
