/* Latent attention and its indexer at every level, against the textbook formulas in double
 * precision, which expand every key and value. Memory starts as NaNs, so stray reads show. */
#include "unit/unit.h"

#include <math.h>

#include "backend/cpu/ops.h"
#include "base/fp8.h"
#include "unit/backend/values.h"

/* Past two parts of a context, and odd. */
#define TOKENS 531
#define PAGES 17
#define DIM_MAX 64

typedef struct Case {
    LatentBounds sizes;
    bool interleaves;
    bool is_fp8;
} Case;

typedef struct Rig {
    Arena arena;
    CpuBackend cpu;
    Backend *backend;
    uint64_t seed;
    uint32_t pages[PAGES];
    Tensor angles;
} Rig;

static Tensor take_rows(Rig *rig, uint32_t rows, uint32_t columns) {
    return rig->backend->ops->take_rows(&rig->arena, rows, columns);
}

/* Quarter turns, which round nothing. */
static Tensor random_angles(Rig *rig, uint32_t dim) {
    static const float cosines[] = {1, 0, -1, 0};
    Tensor angles = take_rows(rig, TOKENS, dim);

    for (size_t row = 0; row < TOKENS; row++) {
        for (size_t i = 0; i < dim / 2; i++) {
            uint32_t turn = random_below(&rig->seed, 4);
            row_at(angles, row)[i] = cosines[turn];
            row_at(angles, row)[dim / 2 + i] = cosines[(turn + 3) % 4];
        }
    }
    return angles;
}

static void rig_open(Rig *rig, const Kernels *kernels, LatentBounds sizes) {
    *rig = (Rig){.arena = test_arena(48 * MIB), .seed = 30};
    memset(rig->arena.base, 0xFF, rig->arena.size);

    rig->cpu = cpu_backend((Host){thread_pool_layout(&rig->arena, 3), 3, kernels});
    rig->backend = &rig->cpu.backend;
    rig->backend->ops->take_workspace(rig->backend, &rig->arena,
                                      &(OpBounds){.rows = TOKENS, .spans = 1, .latent = sizes});

    for (uint32_t i = 0; i < PAGES; i++) rig->pages[i] = (i * 7 + 3) % PAGES;
    rig->angles = random_angles(rig, sizes.attention.rope_dim);

    Error err;
    assert_ok(thread_pool_start(rig->cpu.host.pool, &err), err);
}

static void rig_close(Rig *rig) {
    thread_pool_stop(rig->cpu.host.pool);
    arena_release(&rig->arena);
}

/* Whole numbers from -2 to 2. */
static Tensor whole_rows(Rig *rig, uint32_t rows, uint32_t columns) {
    Tensor tensor = take_rows(rig, rows, columns);
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < columns; i++)
            row_at(tensor, row)[i] = (float)random_below(&rig->seed, 5) - 2;
    return tensor;
}

static Tensor copy_rows(Rig *rig, Tensor tensor) {
    Tensor copy = take_rows(rig, tensor.rows, tensor.columns);
    memcpy(copy.data, tensor.data, tensor.rows * row_stride(tensor.columns) * sizeof(float));
    return copy;
}

static Tensor rows_of(Tensor tensor, Span span) {
    if (!tensor_exists(tensor)) return tensor;

    tensor.data = row_at(tensor, span.first_position);
    tensor.rows = span.row_count;
    return tensor;
}

/* The chunk after `span`, of up to `chunk_max` tokens. False after the last. */
static bool next_chunk(Rig *rig, Span *span, uint32_t chunk_max) {
    span->pages = rig->pages;
    span->first_position += span->row_count;
    span->row_count =
        min_u32(1 + random_below(&rig->seed, chunk_max), TOKENS - span->first_position);
    return span->row_count > 0;
}

static Batch batch_of(const Span *span) {
    static const uint32_t row_spans[TOKENS];
    return (Batch){
        .row_spans = row_spans, .row_count = span->row_count, .spans = span, .span_count = 1};
}

static void assert_same_bits(Tensor a, Tensor b) {
    for (size_t row = 0; row < a.rows; row++)
        assert_memory_equal(row_at(a, row), row_at(b, row), a.columns * sizeof(float));
}

static void rotate(const Rig *rig, double *values, size_t row, bool interleaves) {
    size_t pairs = rig->angles.columns / 2;
    const float *angles = row_at(rig->angles, row);

    for (size_t i = 0; i < pairs; i++) {
        size_t first = interleaves ? 2 * i : i;
        size_t second = interleaves ? 2 * i + 1 : pairs + i;
        double a = values[first];

        values[first] = a * angles[i] - values[second] * angles[pairs + i];
        values[second] = values[second] * angles[i] + a * angles[pairs + i];
    }
}

static void widen(double *out, const float *in, size_t count) {
    for (size_t i = 0; i < count; i++) out[i] = in[i];
}

static void rms_norm(double *values, const Norm *norm, size_t count) {
    double squares = 0;
    for (size_t i = 0; i < count; i++) squares += values[i] * values[i];

    double scale = 1 / sqrt(squares / (double)count + norm->epsilon);
    for (size_t i = 0; i < count; i++) values[i] *= scale * row_at(norm->weight, 0)[i];
}

static double dot(const double *a, const double *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

/* The indexer. */

static Tensor choose(Rig *rig, IndexerInput in, Indexer indexer, uint32_t chunk_max) {
    Tensor chosen = take_rows(rig, TOKENS, rig->cpu.bounds.latent.indexer.top_k);
    Tensor queries = copy_rows(rig, in.queries);
    Tensor keys = copy_rows(rig, in.keys);
    indexer.cache = rig->backend->ops->take_store(
        &rig->arena, PAGES, latent_page_bytes(keys.columns, indexer.cache_is_fp8));

    for (Span span = {0}; next_chunk(rig, &span, chunk_max);) {
        Batch batch = batch_of(&span);
        IndexerInput chunk = {rows_of(queries, span), rows_of(keys, span),
                              rows_of(in.head_weights, span), rows_of(rig->angles, span)};
        rig->backend->ops->latent->choose(rig->backend, rows_of(chosen, span), &chunk, &indexer,
                                          &batch);
    }
    return chosen;
}

/* Each is a mean, plus or minus 2 in equal numbers. Normed, they are whole numbers, so every score
 * is exact and many are equal. */
static Tensor balanced_keys(Rig *rig, uint32_t dim) {
    Tensor keys = take_rows(rig, TOKENS, dim);

    for (size_t row = 0; row < TOKENS; row++) {
        float mean = (float)random_below(&rig->seed, 7);
        for (size_t i = 0; i < dim / 2; i++) {
            float offset = random_below(&rig->seed, 2) ? 2 : -2;
            row_at(keys, row)[i] = mean + offset;
            row_at(keys, row)[dim - 1 - i] = mean - offset;
        }
    }
    return keys;
}

static void index_key(const Rig *rig, IndexerInput in, const Indexer *indexer, size_t row,
                      double *key) {
    size_t dim = in.keys.columns;
    double sum = 0;
    for (size_t i = 0; i < dim; i++) sum += row_at(in.keys, row)[i];
    for (size_t i = 0; i < dim; i++) key[i] = row_at(in.keys, row)[i] - sum / (double)dim;

    rms_norm(key, &indexer->key_norm, dim);
    for (size_t i = 0; i < dim; i++) key[i] += row_at(indexer->key_bias, 0)[i];
    rotate(rig, key, row, true);
}

static void check_chosen(const Rig *rig, IndexerInput in, const Indexer *indexer, Tensor chosen) {
    static double keys[TOKENS][DIM_MAX];
    size_t dim = in.keys.columns;
    for (size_t row = 0; row < TOKENS; row++) index_key(rig, in, indexer, row, keys[row]);

    for (size_t row = chosen.columns; row < TOKENS; row++) {
        double scores[TOKENS] = {0};

        for (size_t head = 0; head < in.head_weights.columns; head++) {
            double query[DIM_MAX] = {0};
            widen(query, row_at(in.queries, row) + head * dim, dim);
            rotate(rig, query, row, true);

            for (size_t at = 0; at <= row; at++)
                scores[at] +=
                    row_at(in.head_weights, row)[head] * fmax(dot(query, keys[at], dim), 0);
        }

        size_t count = 0;
        for (size_t at = 0; at <= row; at++) {
            size_t better = 0;
            for (size_t other = 0; other <= row; other++)
                better += scores[other] > scores[at] || (scores[other] == scores[at] && other < at);

            if (better >= chosen.columns) continue;
            assert_that(row_at(chosen, row)[count] == (float)at, "row %zu lacks %zu", row, at);
            count++;
        }
    }
}

static Tensor check_indexer(Rig *rig, Case test) {
    IndexerSizes sizes = test.sizes.indexer;
    IndexerInput in = {.queries = whole_rows(rig, TOKENS, sizes.head_count * sizes.head_dim)};
    in.keys = balanced_keys(rig, sizes.head_dim);
    in.head_weights = whole_rows(rig, TOKENS, sizes.head_count);

    Indexer indexer = {.key_bias = whole_rows(rig, 1, sizes.head_dim), .cache_is_fp8 = test.is_fp8};
    indexer.key_norm.weight = whole_rows(rig, 1, sizes.head_dim);

    Tensor chosen = choose(rig, in, indexer, UINT32_MAX);
    check_chosen(rig, in, &indexer, chosen);
    assert_same_bits(chosen, choose(rig, in, indexer, 1));
    assert_same_bits(chosen, choose(rig, in, indexer, 16));
    return chosen;
}

/* Attention. */

static Tensor attend(Rig *rig, LatentInput in, LatentAttention attention, uint32_t chunk_max) {
    Tensor out = take_rows(rig, TOKENS, attention.sizes.head_count * attention.sizes.value_dim);
    Tensor queries = copy_rows(rig, in.queries);
    Tensor latents = copy_rows(rig, in.latents);
    attention.cache = rig->backend->ops->take_store(
        &rig->arena, PAGES, latent_page_bytes(latents.columns, attention.cache_is_fp8));

    for (Span span = {0}; next_chunk(rig, &span, chunk_max);) {
        Batch batch = batch_of(&span);
        LatentInput chunk = {rows_of(queries, span), rows_of(latents, span),
                             rows_of(rig->angles, span), rows_of(in.chosen, span)};
        rig->backend->ops->latent->attend(rig->backend, rows_of(out, span), &chunk, &attention,
                                          &batch);
    }
    return out;
}

typedef struct Textbook {
    const Rig *rig;
    const LatentAttention *attention;
    LatentInput in;
    const float *expansion;
} Textbook;

/* One head's key, the rotated key, and its value, from a latent as the cache rounds it. */
static void expand(const Textbook *book, size_t row, size_t head, double *key, double *value) {
    const LatentAttention *attention = book->attention;
    LatentSizes sizes = attention->sizes;

    double latent[DIM_MAX] = {0};
    widen(latent, row_at(book->in.latents, row), sizes.rank + sizes.rope_dim);
    rms_norm(latent, &attention->latent_norm, sizes.rank);
    rotate(book->rig, latent + sizes.rank, row, attention->interleaves);

    for (size_t i = 0; i < sizes.rank + sizes.rope_dim; i++)
        latent[i] = attention->cache_is_fp8 ? fp8_to_float(fp8_from_float((float)latent[i]))
                                            : bf16_to_float(bf16_from_float((float)latent[i]));

    for (size_t i = 0; i < sizes.key_dim + sizes.value_dim; i++) {
        double weights[DIM_MAX] = {0};
        widen(weights,
              book->expansion + (head * (sizes.key_dim + sizes.value_dim) + i) * sizes.rank,
              sizes.rank);
        *(i < sizes.key_dim ? &key[i] : &value[i - sizes.key_dim]) =
            dot(weights, latent, sizes.rank);
    }
    memcpy(key + sizes.key_dim, latent + sizes.rank, sizes.rope_dim * sizeof *key);
}

static void check_head(const Textbook *book, Tensor out, size_t head, double tolerance) {
    static double keys[TOKENS][DIM_MAX];
    static double values[TOKENS][DIM_MAX];
    LatentSizes sizes = book->attention->sizes;
    size_t dim = sizes.key_dim + sizes.rope_dim;
    Tensor chosen = book->in.chosen;

    for (size_t row = 0; row < TOKENS; row++) {
        expand(book, row, head, keys[row], values[row]);

        double query[DIM_MAX] = {0};
        widen(query, row_at(book->in.queries, row) + head * dim, dim);
        rotate(book->rig, query + sizes.key_dim, row, book->attention->interleaves);

        bool is_sparse = tensor_exists(chosen) && row >= chosen.columns;
        double sums[DIM_MAX] = {0};
        double total = 0;

        for (size_t i = 0; i < (is_sparse ? chosen.columns : row + 1); i++) {
            size_t at = is_sparse ? (size_t)row_at(chosen, row)[i] : i;
            double weight = exp(dot(query, keys[at], dim) * book->attention->scale);

            for (size_t d = 0; d < sizes.value_dim; d++) sums[d] += weight * values[at][d];
            total += weight;
        }

        for (size_t d = 0; d < sizes.value_dim; d++) {
            double error = fabs(row_at(out, row)[head * sizes.value_dim + d] - sums[d] / total);
            assert_that(error < tolerance, "row %zu, head %zu is off by %g", row, head, error);
        }
    }
}

/* Gives the matrix's numbers, row by row. */
static const float *random_expansion(Rig *rig, LatentAttention *attention) {
    const BackendOps *ops = rig->backend->ops;
    LatentSizes sizes = attention->sizes;
    uint32_t rows = sizes.head_count * (sizes.key_dim + sizes.value_dim);
    size_t count = (size_t)rows * sizes.rank;

    float *values = arena_take(&rig->arena, count, sizeof *values);
    uint16_t *stored = arena_take(&rig->arena, count, sizeof *stored);
    for (size_t i = 0; i < count; i++) {
        values[i] = random_narrow(&rig->seed) / 8;
        store_narrow(DTYPE_BF16, stored, i, values[i]);
    }

    attention->expansion = ops->take_matrix(
        &rig->arena, (MatrixSpec){.dtype = DTYPE_BF16, .rows = rows, .columns = sizes.rank});
    ops->write_matrix(rig->backend, attention->expansion, 0, rows, DTYPE_BF16, stored);
    return values;
}

static void check_attention(Rig *rig, Case test, Tensor chosen) {
    LatentSizes sizes = test.sizes.attention;
    LatentInput in = {.chosen = chosen};
    in.queries = whole_rows(rig, TOKENS, sizes.head_count * (sizes.key_dim + sizes.rope_dim));
    in.latents = whole_rows(rig, TOKENS, sizes.rank + sizes.rope_dim);

    LatentAttention attention = {
        .sizes = sizes,
        .scale = 0.2F,
        .interleaves = test.interleaves,
        .latent_norm = {whole_rows(rig, 1, sizes.rank), 0.1F},
        .cache_is_fp8 = test.is_fp8,
    };
    Textbook book = {rig, &attention, in, random_expansion(rig, &attention)};

    Tensor out = attend(rig, in, attention, UINT32_MAX);
    assert_same_bits(out, attend(rig, in, attention, 1));
    assert_same_bits(out, attend(rig, in, attention, 16));

    /* A kernel that takes BF16 rounds the query, the weights and their sum, each by up to 2^-8. */
    bool rounds = rig->cpu.host.kernels->multipliers[DTYPE_BF16].input == DTYPE_BF16;
    for (size_t head = 0; head < sizes.head_count; head += 1 + sizes.head_count / 17)
        check_head(&book, out, head, rounds ? 0x1p-5 : 1e-5);
}

static void check_at_every_level(const Case *cases, size_t count) {
    for (size_t level = 0; kernels_supported(level); level++) {
        for (size_t i = 0; i < count; i++) {
            Rig rig;
            rig_open(&rig, kernels_supported(level), cases[i].sizes);

            bool is_sparse = cases[i].sizes.indexer.top_k > 0;
            check_attention(&rig, cases[i],
                            is_sparse ? check_indexer(&rig, cases[i]) : (Tensor){0});
            rig_close(&rig);
        }
    }
}

TEST(dense_attention_is_right_and_the_same_in_any_chunks) {
    static const Case cases[] = {
        {.sizes.attention = {3, 32, 16, 8, 48}, .interleaves = true},
        {.sizes.attention = {5, 37, 19, 6, 7}, .is_fp8 = true},
        {.sizes.attention = {69, 7, 3, 2, 2}},
    };

    /* So many heads try the sharing out and not the kernels, and take minutes to emulate. */
    check_at_every_level(cases, COUNT(cases) - (IS_EMULATED ? 1 : 0));
}

TEST(the_indexer_chooses_exactly_and_attention_sees_only_that) {
    static const Case cases[] = {
        {{{2, 20, 5, 4, 9}, {9, 14, 37}}, .interleaves = true},
        {{{3, 33, 8, 6, 4}, {2, 6, 300}}, .interleaves = true, .is_fp8 = true},
        {{{1, 8, 2, 2, 3}, {3, 34, 1}}, .interleaves = true},
    };
    check_at_every_level(cases, COUNT(cases));
}

TEST(a_nan_among_the_scores_still_leaves_valid_positions) {
    Rig rig;
    rig_open(&rig, kernels_supported(0), (LatentBounds){{1, 8, 2, 2, 3}, {1, 4, 20}});

    IndexerInput in = {.queries = whole_rows(&rig, TOKENS, 4), .keys = balanced_keys(&rig, 4)};
    in.head_weights = take_rows(&rig, TOKENS, 1);
    Tensor vector = whole_rows(&rig, 1, 4);
    Tensor chosen = choose(&rig, in, (Indexer){.key_norm.weight = vector, .key_bias = vector}, 16);

    for (size_t row = chosen.columns; row < TOKENS; row++) {
        const float *positions = row_at(chosen, row);
        for (size_t i = 1; i < chosen.columns; i++) assert_true(positions[i - 1] < positions[i]);
        assert_true(positions[0] >= 0 && positions[chosen.columns - 1] <= (float)row);
    }
    rig_close(&rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dense_attention_is_right_and_the_same_in_any_chunks),
        cmocka_unit_test(the_indexer_chooses_exactly_and_attention_sees_only_that),
        cmocka_unit_test(a_nan_among_the_scores_still_leaves_valid_positions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
