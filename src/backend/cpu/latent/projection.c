/* The two uses of the expansion matrix, a head at a time. It stays as it was stored, and a head's
 * rows may start anywhere in a panel. */
#include "backend/cpu/latent/latent.h"
#include "backend/cpu/latent/moves.h"

/* Columns that are read at once: what a quantized panel is expanded in. */
#define READ_COLUMNS SLAB_DEPTH
#define READ_PANELS (READ_COLUMNS / PANEL_WIDTH)

typedef struct ProjectionScratch {
    void *input;    /* [BAND_ROWS, key_dim or rank], as the kernel takes it */
    float *read;    /* [READ_COLUMNS, PANEL_WIDTH] of the matrix */
    float *flipped; /* READ_PANELS panels, with a depth for each row of the matrix. */
    float *output;  /* [BAND_ROWS, GROUP_WIDTH] */
} ProjectionScratch;

/* In floats. Has room for every panel that a head's keys can touch. */
static size_t flipped_stride(LatentSizes sizes) {
    return (round_up(sizes.key_dim, PANEL_WIDTH) + PANEL_WIDTH) * PANEL_WIDTH;
}

static ProjectionScratch scratch_layout(Arena *arena, LatentSizes sizes) {
    size_t input_bytes = row_stride(max_u32(sizes.key_dim, sizes.rank)) * sizeof(float);

    ProjectionScratch scratch;
    scratch.input = arena_take(arena, BAND_ROWS, input_bytes);
    scratch.read = arena_take(arena, READ_COLUMNS, PANEL_WIDTH * sizeof(float));
    scratch.flipped = arena_take(arena, READ_PANELS, flipped_stride(sizes) * sizeof(float));
    scratch.output = arena_take(arena, BAND_ROWS, GROUP_WIDTH * sizeof(float));
    return scratch;
}

size_t projection_thread_bytes(LatentSizes sizes) {
    Arena count = {0};
    scratch_layout(&count, sizes);
    return count.used;
}

static ProjectionScratch scratch_of(const Band *band, uint32_t thread) {
    Arena arena = thread_arena(band->cpu, thread);
    return scratch_layout(&arena, band->attention->sizes);
}

/* Transposes READ_COLUMNS of the matrix's columns, over every panel that has one of `rows`. */
static void flip_columns(const Band *band, const ProjectionScratch *scratch, Range rows,
                         uint32_t first_column) {
    const Kernels *kernels = band->cpu->host.kernels;
    const Moves *moves = moves_for(kernels);
    LatentSizes sizes = band->attention->sizes;
    uint32_t count = min_u32(READ_COLUMNS, sizes.rank - first_column);
    size_t square = (size_t)PANEL_WIDTH * PANEL_WIDTH;
    float *out = scratch->flipped;

    for (uint32_t panel = rows.first / PANEL_WIDTH; panel * PANEL_WIDTH < rows.end; panel++) {
        matrix_read_panel(kernels, band->attention->expansion, panel, first_column, count,
                          scratch->read);

        for (size_t i = 0; i * PANEL_WIDTH < count; i++)
            moves->transpose(out + i * flipped_stride(sizes), PANEL_WIDTH,
                             scratch->read + i * square, PANEL_WIDTH);
        out += square;
    }
}

/* Multiplies a head's queries by the transpose of the rows that make its keys. An odd key_dim
 * takes in one row of values, times zero. */
static void absorb_task(const void *context, uint32_t head, uint32_t thread) {
    const Band *band = context;
    const Kernels *kernels = band->cpu->host.kernels;
    LatentSizes sizes = band->attention->sizes;
    ProjectionScratch scratch = scratch_of(band, thread);

    uint32_t first = head * (sizes.key_dim + sizes.value_dim);
    Range rows = {first, first + panel_depth(sizes.key_dim)};
    const float *own_rows = scratch.flipped + (size_t)first % PANEL_WIDTH * PANEL_WIDTH;

    Tile tile = {
        .input = scratch.input,
        .input_stride = row_stride(sizes.key_dim),
        .rows = band->row_count,
        .panel_stride = flipped_stride(sizes) * sizeof(float),
        .depth = panel_depth(sizes.key_dim),
        .output_stride = row_stride(sizes.rank),
    };

    for (uint32_t row = 0; row < band->row_count; row++)
        store_input(kernels, DTYPE_F32, scratch.input, tile.input_stride, row,
                    band_query(band, head, row), sizes.key_dim);

    for (uint32_t column = 0; column < sizes.rank; column += GROUP_WIDTH) {
        if (column % READ_COLUMNS == 0) flip_columns(band, &scratch, rows, column);

        tile.panels =
            (const uint8_t *)own_rows + column % READ_COLUMNS / PANEL_WIDTH * tile.panel_stride;
        tile.output = band_absorbed(band, head, 0) + column;
        multiply_group(&kernels->multipliers[DTYPE_F32], &tile, tile.panels);
    }
}

void band_absorb(const Band *band) {
    thread_pool_run(band->cpu->host.pool, absorb_task, band, band->attention->sizes.head_count);
}

/* Multiplies the latents that a head summed by the rows that make its values. */
static void expand_task(const void *context, uint32_t head, uint32_t thread) {
    const Band *band = context;
    LatentSizes sizes = band->attention->sizes;
    ProjectionScratch scratch = scratch_of(band, thread);

    Product product;
    product_prepare(&product, band->cpu->host.kernels, &band->attention->expansion);

    Tile tile = {
        .input = scratch.input,
        .input_stride = row_stride(sizes.rank),
        .rows = band->row_count,
        .output = scratch.output,
        .output_stride = GROUP_WIDTH,
    };

    for (uint32_t row = 0; row < band->row_count; row++)
        product_store_input(&product, scratch.input, tile.input_stride, row,
                            band_absorbed(band, head, row), sizes.rank);

    uint32_t first = head * (sizes.key_dim + sizes.value_dim) + sizes.key_dim;
    for (uint32_t done = 0, count = 0; done < sizes.value_dim; done += count) {
        uint32_t lane = (first + done) % GROUP_WIDTH;
        count = min_u32(GROUP_WIDTH - lane, sizes.value_dim - done);
        product_multiply(&product, (first + done) / GROUP_WIDTH, &tile, true);

        for (size_t row = 0; row < band->row_count; row++)
            memcpy(row_at(band->out, band->first_row + row) + (size_t)head * sizes.value_dim + done,
                   scratch.output + row * GROUP_WIDTH + lane, count * sizeof(float));
    }
}

void band_expand(const Band *band) {
    thread_pool_run(band->cpu->host.pool, expand_task, band, band->attention->sizes.head_count);
}
