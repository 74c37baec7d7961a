#include "backend/cpu/blocks/runs.h"

#include "backend/cpu/matrix.h"

/* How many of the rows before `row` are on one side. */
static size_t lanes_before(const Tensor *matrix, size_t row, size_t side) {
    if (row == matrix->rows) return (size_t)matrix_group_count(*matrix) * PANEL_WIDTH;
    if (matrix->interleaved) return (row + 1 - side) / 2;

    size_t half = matrix->rows / 2;
    if (matrix->gated)
        return row >= (side + 1) * half ? round_up(half, PANEL_WIDTH) : sub_sat(row, side * half);

    return row / GROUP_WIDTH * PANEL_WIDTH +
           min_size(sub_sat(row % GROUP_WIDTH, side * PANEL_WIDTH), PANEL_WIDTH);
}

static size_t bytes_before(const BlockFormat *format, size_t column) {
    return column / BLOCK_SLAB_DEPTH * slab_bytes(format, BLOCK_SLAB_DEPTH) +
           slab_bytes(format, column % BLOCK_SLAB_DEPTH);
}

static void add_run(const Tensor *matrix, Runs *runs, Side *sides, const BlockFormat *format,
                    size_t first_row, size_t end_row) {
    CHECK(blocks_in(format, matrix->columns) * format->weights == matrix->columns);
    size_t panel_bytes = bytes_before(format, matrix->columns);

    for (size_t i = 0; i < GROUP_PANELS; i++) {
        size_t first = lanes_before(matrix, first_row, i);
        size_t end = lanes_before(matrix, end_row, i);
        sides[i] = (Side){format, first, end, runs->bytes, panel_bytes};

        size_t panels = end > first ? divide_up(end, PANEL_WIDTH) - first / PANEL_WIDTH : 0;
        runs->bytes = add_sat(runs->bytes, mul_sat(panels, panel_bytes));
    }
}

void runs_lay_out(const Tensor *matrix, Runs *runs) {
    size_t count = 0;
    runs->bytes = 0;

    for (size_t i = 0, first = 0, end = 0; end < matrix->rows; i++) {
        CHECK(i < BLOCK_RUNS_MAX && matrix->runs[i].rows > 0);
        BlockType type = matrix->runs[i].type;

        end += matrix->runs[i].rows;
        if (end < matrix->rows && i + 1 < BLOCK_RUNS_MAX && matrix->runs[i + 1].type == type)
            continue;

        add_run(matrix, runs, runs->sides[count++], &block_formats[type], first, end);
        first = end;
    }
    runs->sides[count][0].format = NULL;
}

const Side *runs_find(const Runs *runs, size_t side, size_t lane) {
    for (size_t run = 0;; run++) {
        CHECK(runs->sides[run][0].format);
        if (lane < runs->sides[run][side].end_lane) return &runs->sides[run][side];
    }
}

Slab side_slab(const Tensor *matrix, const Side *side, size_t group, size_t column) {
    size_t first = column - column % BLOCK_SLAB_DEPTH;
    uint8_t *panel = (uint8_t *)matrix->data + side->offset +
                     (group - side->first_lane / PANEL_WIDTH) * side->panel_bytes;

    return (Slab){first > 0 ? panel + bytes_before(side->format, first) : panel,
                  min_size(BLOCK_SLAB_DEPTH, matrix->columns - first)};
}
