/* multiply.h: the matrix kernel, for whichever Vec was included before it. */
#ifndef SNUG_BACKEND_CPU_VECTOR_MULTIPLY_H
#define SNUG_BACKEND_CPU_VECTOR_MULTIPLY_H

#include "backend/cpu/vector/fetch.h"

#ifdef VEC_MULTIPLIES_BF16
#define BF16_INPUT DTYPE_BF16
#else
#define BF16_INPUT DTYPE_F32
#endif

/* The part of a tile that is held in registers at once. */
typedef struct Block {
    DType dtype;
    size_t rows;
    size_t panels;
} Block;

typedef Vec Sums[VEC_TILE_ROWS][GROUP_PANELS];

SPECIALISED Vec load_weights(DType dtype, const uint8_t *pair, size_t half) {
    if (dtype == DTYPE_BF16) return vec_load_bf16(pair, half == 1);
    if (dtype == DTYPE_F16) return vec_load_f16((const uint16_t *)pair + half * PANEL_WIDTH);
    return vec_load((const float *)pair + half * PANEL_WIDTH);
}

/* Adds depths k and k + 1, whose weights start at `pair`. */
SPECIALISED void add_pair(Sums sums, const Tile *tile, Block block, const uint8_t *pair, size_t k) {
#ifdef VEC_MULTIPLIES_BF16
    if (block.dtype == DTYPE_BF16) {
        UNROLLED for (size_t row = 0; row < block.rows; row++) {
            const uint16_t *input = (const uint16_t *)tile->input + row * tile->input_stride + k;

            UNROLLED for (size_t p = 0; p < block.panels; p++) sums[row][p] =
                vec_dot_bf16(input, pair + p * tile->panel_stride, sums[row][p]);
        }
        return;
    }
#endif

    UNROLLED for (size_t half = 0; half < 2; half++) {
        UNROLLED for (size_t p = 0; p < block.panels; p++) {
            Vec weights = load_weights(block.dtype, pair + p * tile->panel_stride, half);

            UNROLLED for (size_t row = 0; row < block.rows; row++) {
                const float *input = (const float *)tile->input + row * tile->input_stride + k;
                sums[row][p] = vec_accumulate(sums[row][p], input[half], weights);
            }

            /* Else the compiler keeps what it loaded for the next round, and spills a sum. */
            __asm__ volatile("" ::: "memory");
        }
    }
}

SPECIALISED void clear_sums(Sums sums, Block block) {
    UNROLLED for (size_t row = 0; row < block.rows; row++) {
        UNROLLED for (size_t p = 0; p < block.panels; p++) sums[row][p] = vec_of(0);
    }
}

SPECIALISED void store_sums(const Tile *tile, Block block, size_t first_panel, Sums sums) {
    UNROLLED for (size_t row = 0; row < block.rows; row++) {
        UNROLLED for (size_t p = 0; p < block.panels; p++) {
            size_t column = (first_panel + p) * PANEL_WIDTH;
            float *out = tile->output + row * tile->output_stride + column;

            Vec sum = sums[row][p];
            if (tile->scales) sum = vec_mul(sum, vec_load(tile->scales + column));
            vec_store(out, tile->accumulates ? vec_add(vec_load(out), sum) : sum);
        }
    }
}

SPECIALISED void load_sums(const Tile *tile, Block block, size_t first_panel, Sums sums) {
    UNROLLED for (size_t row = 0; row < block.rows; row++) {
        const float *out = tile->output + row * tile->output_stride + first_panel * PANEL_WIDTH;
        UNROLLED for (size_t p = 0; p < block.panels; p++) sums[row][p] =
            vec_load(out + p * PANEL_WIDTH);
    }
}

SPECIALISED void multiply_block(const Tile *shared, Block block, size_t first_panel) {
    const Tile tile = *shared;
    const uint8_t *first_pair = tile.panels + first_panel * tile.panel_stride;
    const uint8_t *pair = first_pair;
    const uint8_t *prefetch = tile.prefetch + first_panel * tile.panel_stride;
    bool fetches_near = block.rows <= TILE_STREAMING_ROWS || tile.fetches_near;

    Sums sums;
    if (tile.continues) {
        load_sums(&tile, block, first_panel, sums);
    } else {
        clear_sums(sums, block);
        fetch_outputs(tile.output + first_panel * PANEL_WIDTH, tile.output_stride, block.rows,
                      block.panels);
    }

    for (size_t k = 0, end = tile.depth; k < tile.depth;) {
        if (block.dtype == DTYPE_BF16 && tile.pages) {
            pair = tile.pages[k / KV_PAGE_TOKENS] + (first_pair - tile.pages[0]);
            prefetch = pair + GROUP_PANELS * tile.panel_stride;
            end = min_size(k + KV_PAGE_TOKENS, tile.depth);
        }

        for (; k < end; k += 2) {
            UNROLLED for (size_t p = 0; p < block.panels; p++)
                fetch(prefetch + p * tile.panel_stride, fetches_near);

            add_pair(sums, &tile, block, pair, k);
            pair += panel_bytes(block.dtype, 2);
            prefetch += tile.prefetch_step;
        }
    }

    store_sums(&tile, block, first_panel, sums);
}

SPECIALISED void multiply_rows(const Tile *tile, DType dtype, size_t rows) {
    if (rows > VEC_TILE_ROWS) return;

    size_t panels = rows * GROUP_PANELS <= VEC_SUMS_MAX ? GROUP_PANELS : 1;
    for (size_t first = 0; first < GROUP_PANELS; first += panels)
        multiply_block(tile, (Block){dtype, rows, panels}, first);
}

SPECIALISED void multiply(const Tile *tile, DType dtype) {
    CHECK(tile->rows <= VEC_TILE_ROWS);

    switch (tile->rows) {
    case 1: multiply_rows(tile, dtype, 1); break;
    case 2: multiply_rows(tile, dtype, 2); break;
    case 3: multiply_rows(tile, dtype, 3); break;
    case 4: multiply_rows(tile, dtype, 4); break;
    case 5: multiply_rows(tile, dtype, 5); break;
    case 6: multiply_rows(tile, dtype, 6); break;
    case 7: multiply_rows(tile, dtype, 7); break;
    case 8: multiply_rows(tile, dtype, 8); break;
    default: break;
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

#endif
