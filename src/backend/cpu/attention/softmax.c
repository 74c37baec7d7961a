#include "backend/cpu/attention/softmax.h"

#include <math.h>

#include "backend/cpu/cache_element.h"

#define BLOCK_TOKENS 256
#define BLOCK_PAGES (BLOCK_TOKENS / KV_PAGE_TOKENS)
#define SCORE_STRIDE (BLOCK_TOKENS + PANEL_WIDTH)

_Static_assert(STRETCH_TOKENS % BLOCK_TOKENS == 0, "a block is in one way");

Softmax softmax_layout(Arena *arena, uint32_t query_count, uint32_t head_dim) {
    Softmax softmax;
    softmax.sums = arena_take(arena, query_count, row_stride(head_dim) * sizeof(float));
    softmax.maxima = arena_take(arena, query_count, sizeof(float));
    softmax.totals = arena_take(arena, query_count, sizeof(float));
    return softmax;
}

WalkScratch walk_scratch_layout(Arena *arena, uint32_t head_dim) {
    WalkScratch scratch;
    scratch.queries = arena_take(arena, TASK_QUERIES, row_stride(head_dim) * sizeof(float));
    scratch.scores = arena_take(arena, TASK_QUERIES, SCORE_STRIDE * sizeof(float));
    scratch.weights = arena_take(arena, TASK_QUERIES, SCORE_STRIDE * sizeof(float));
    scratch.widened =
        arena_take(arena, round_up(head_dim, GROUP_WIDTH), KV_PAGE_TOKENS * sizeof(uint16_t));
    return scratch;
}

/* Half-open positions. */
typedef struct Range {
    uint32_t first;
    uint32_t end;
} Range;

typedef struct Query {
    uint32_t token; /* In the span. */
    size_t head;
} Query;

static Query query_at(const Queries *queries, uint32_t index) {
    uint32_t group = queries->attention->head_count / queries->attention->kv_head_count;
    uint32_t number = queries->first + index;
    return (Query){number / group, queries->kv_head * group + number % group};
}

static const float *query_input(const Queries *queries, Query query) {
    const Attention *attention = queries->attention;
    const float *row = row_at(queries->qkv, queries->span.first_row + query.token);
    return row + query.head * attention->head_dim * (attention->gates_heads ? 2 : 1);
}

static Range query_sees(const Queries *queries, uint32_t index) {
    uint32_t window = queries->attention->window;
    uint32_t end = queries->span.first_position + query_at(queries, index).token + 1;
    return (Range){window > 0 && end > window ? end - window : 0, end};
}

/* From the start of a page. */
static Range any_sees(const Queries *queries) {
    return (Range){query_sees(queries, 0).first / KV_PAGE_TOKENS * KV_PAGE_TOKENS,
                   query_sees(queries, queries->count - 1).end};
}

const uint8_t *queries_first_keys(const Queries *queries) {
    return cache_keys(queries->attention, &queries->span, any_sees(queries).first,
                      queries->kv_head);
}

static const Multiplier *multiplier_of(const Queries *queries) {
    return &queries->kernels->multipliers[DTYPE_BF16];
}

void queries_prepare(const Queries *queries) {
    uint32_t dim = queries->attention->head_dim;

    for (uint32_t i = 0; i < queries->count; i++)
        fetch_floats(query_input(queries, query_at(queries, i)), dim);
    for (uint32_t i = 0; i < queries->count; i++)
        store_input(queries->kernels, multiplier_of(queries)->input, queries->scratch.queries,
                    row_stride(dim), i, query_input(queries, query_at(queries, i)), dim);
}

/* The first position of a way that is not before `position`. */
static uint32_t way_from(uint32_t way, uint32_t position) {
    uint32_t stretch = position / STRETCH_TOKENS;
    uint32_t skipped = (way + WAYS - stretch % WAYS) % WAYS;
    return skipped == 0 ? position : (stretch + skipped) * STRETCH_TOKENS;
}

bool queries_reach(const Queries *queries, uint32_t way) {
    Range seen = any_sees(queries);
    return way_from(way, seen.first) < seen.end;
}

typedef struct Block {
    Range tokens;
    uint32_t page_count;
    const uint8_t *keys[BLOCK_PAGES];
    const uint8_t *values[BLOCK_PAGES];
    const uint8_t *following; /* The keys that are read after this block. */
} Block;

static Block find_block(const Queries *queries, uint32_t way, uint32_t first, uint32_t end) {
    const Attention *attention = queries->attention;
    Block block = {.tokens = {first, min_u32(end, (first / BLOCK_TOKENS + 1) * BLOCK_TOKENS)}};

    for (uint32_t at = first; at < block.tokens.end; at += KV_PAGE_TOKENS) {
        const uint8_t *keys = cache_keys(attention, &queries->span, at, queries->kv_head);
        block.keys[block.page_count] = keys;
        block.values[block.page_count++] = keys + cache_values_offset(attention);
    }

    uint32_t next = way_from(way, block.tokens.end);
    if (next < end)
        block.following = cache_keys(attention, &queries->span, next, queries->kv_head);
    else
        block.following = queries->following ? queries->following : block.keys[0];
    return block;
}

static const uint8_t *as_panels(const Queries *queries, const uint8_t *page, size_t dim) {
    return cache_as_bf16(queries->kernels, queries->attention->cache_is_fp8, page,
                         dim * KV_PAGE_TOKENS, queries->scratch.widened);
}

static void score_block(const Queries *queries, const Block *block) {
    uint32_t dim = queries->attention->head_dim;

    Tile tile = {
        .input = queries->scratch.queries,
        .input_stride = row_stride(dim),
        .rows = queries->count,
        .panel_stride = panel_bytes(DTYPE_BF16, dim),
        .depth = dim,
        .output_stride = SCORE_STRIDE,
    };

    for (size_t i = 0; i < block->page_count; i++) {
        tile.panels = as_panels(queries, block->keys[i], dim);
        tile.output = queries->scratch.scores + i * KV_PAGE_TOKENS;
        multiply_group(multiplier_of(queries), &tile,
                       i + 1 < block->page_count ? block->keys[i + 1] : block->values[0]);
    }
}

/* Scores are kept unscaled. */
static float score_scale(const Queries *queries) {
    return 1 / sqrtf((float)queries->attention->head_dim);
}

/* Shrinks what a query has summed, if `maximum` is a new one. */
static void raise_maximum(const Queries *queries, Softmax softmax, uint32_t index, float maximum) {
    if (!(maximum > softmax.maxima[index])) return;

    uint32_t dim = queries->attention->head_dim;
    float *sums = softmax.sums + index * row_stride(dim);

    if (softmax.totals[index] > 0) {
        float shrink = expf((softmax.maxima[index] - maximum) * score_scale(queries));
        for (size_t d = 0; d < dim; d++) sums[d] *= shrink;
        softmax.totals[index] *= shrink;
    }
    softmax.maxima[index] = maximum;
}

static void hide_unseen(float *scores, Range block, size_t count, Range seen) {
    size_t first = min_size(sub_sat(seen.first, block.first), count);
    size_t end = min_size(sub_sat(seen.end, block.first), count);

    for (size_t i = 0; i < first; i++) scores[i] = -INFINITY;
    for (size_t i = end; i < count; i++) scores[i] = -INFINITY;
}

/* All maxima come first, so that no query's exponentials wait for theirs. */
static void weigh_scores(const Queries *queries, Range block, Softmax softmax) {
    const Kernels *kernels = queries->kernels;
    size_t count = round_up(block.end - block.first, PANEL_WIDTH);
    bool all_is_seen = query_sees(queries, queries->count - 1).first <= block.first &&
                       query_sees(queries, 0).end >= block.first + count;
    float maxima[TASK_QUERIES];

    for (uint32_t i = 0; i < queries->count; i++) {
        float *scores = queries->scratch.scores + (size_t)i * SCORE_STRIDE;
        if (!all_is_seen) hide_unseen(scores, block, count, query_sees(queries, i));
        maxima[i] = kernels->max(scores, count);
    }
    for (uint32_t i = 0; i < queries->count; i++) raise_maximum(queries, softmax, i, maxima[i]);

    size_t row_bytes = SCORE_STRIDE * dtype_bytes(multiplier_of(queries)->input);
    float scale = score_scale(queries);

    for (size_t i = 0; i < queries->count; i++)
        softmax.totals[i] += kernels->weigh((uint8_t *)queries->scratch.weights + i * row_bytes,
                                            queries->scratch.scores + i * SCORE_STRIDE,
                                            softmax.maxima[i], scale, count);
}

/* Adds `depth` tokens' values from page `first` on. The sums run on from call to call, so the
 * result is the same for any number of pages at a time. */
static void sum_pages(const Queries *queries, const uint8_t *const *pages, size_t first,
                      uint32_t depth, Softmax softmax, const uint8_t *ahead) {
    const Multiplier *multiplier = multiplier_of(queries);
    uint32_t dim = queries->attention->head_dim;

    Tile tile = {
        .input = (const uint8_t *)queries->scratch.weights +
                 first * KV_PAGE_TOKENS * dtype_bytes(multiplier->input),
        .input_stride = SCORE_STRIDE,
        .rows = queries->count,
        .pages = depth > KV_PAGE_TOKENS ? pages : NULL,
        .panel_stride = panel_bytes(DTYPE_BF16, KV_PAGE_TOKENS),
        .depth = panel_depth(depth),
        .output_stride = row_stride(dim),
        .continues = true,
    };

    for (size_t d = 0; d < dim; d += GROUP_WIDTH) {
        size_t offset = d / PANEL_WIDTH * tile.panel_stride;
        tile.panels = pages[0] + offset;
        tile.output = softmax.sums + d;
        multiply_group(multiplier, &tile, ahead + offset);
    }
}

/* Many queries keep their sums in registers through the block. A few read memory in its order. */
static void sum_block(const Queries *queries, const Block *block, Softmax softmax) {
    const Attention *attention = queries->attention;
    uint32_t depth = block->tokens.end - block->tokens.first;

    if (queries->count > TILE_ROWS_MAX && !attention->cache_is_fp8) {
        sum_pages(queries, block->values, 0, depth, softmax, block->following);
        return;
    }

    for (uint32_t i = 0; i < block->page_count; i++) {
        const uint8_t *values =
            as_panels(queries, block->values[i], round_up(attention->head_dim, GROUP_WIDTH));
        sum_pages(queries, &values, i, min_u32(KV_PAGE_TOKENS, depth - i * KV_PAGE_TOKENS), softmax,
                  i + 1 < block->page_count ? block->values[i + 1] : block->following);
    }
}

void softmax_walk(const Queries *queries, uint32_t way, Softmax softmax) {
    uint32_t dim = queries->attention->head_dim;
    const float *sinks = way == 0 ? queries->attention->sinks.data : NULL;

    /* A sink is one more score, seen first. */
    for (uint32_t i = 0; i < queries->count; i++) {
        softmax.maxima[i] =
            sinks ? sinks[query_at(queries, i).head] * sqrtf((float)dim) : -INFINITY;
        softmax.totals[i] = sinks ? 1 : 0;
    }
    memset(softmax.sums, 0, queries->count * row_stride(dim) * sizeof(float));

    Range seen = any_sees(queries);
    for (uint32_t first = way_from(way, seen.first); first < seen.end;) {
        Block block = find_block(queries, way, first, seen.end);

        score_block(queries, &block);
        weigh_scores(queries, block.tokens, softmax);
        sum_block(queries, &block, softmax);

        first = way_from(way, block.tokens.end);
    }
}

void softmax_merge(const Queries *queries, Softmax into, Softmax way) {
    uint32_t dim = queries->attention->head_dim;

    for (uint32_t i = 0; i < queries->count; i++) {
        if (way.totals[i] == 0) continue;

        raise_maximum(queries, into, i, way.maxima[i]);
        float share = expf((way.maxima[i] - into.maxima[i]) * score_scale(queries));
        float *restrict sums = into.sums + i * row_stride(dim);
        const float *restrict more = way.sums + i * row_stride(dim);

        for (size_t d = 0; d < dim; d++) sums[d] += share * more[d];
        into.totals[i] += share * way.totals[i];
    }
}

void softmax_finish(const Queries *queries, Softmax softmax, Tensor out) {
    size_t dim = queries->attention->head_dim;

    for (uint32_t i = 0; i < queries->count; i++) {
        Query query = query_at(queries, i);
        const float *sums = softmax.sums + i * row_stride(dim);
        float *result = row_at(out, queries->span.first_row + query.token) + query.head * dim;
        float scale = 1 / softmax.totals[i];

        for (size_t d = 0; d < dim; d++) result[d] = sums[d] * scale;
        if (!queries->attention->gates_heads) continue;

        const float *gates = query_input(queries, query) + dim;
        for (size_t d = 0; d < dim; d++) result[d] /= 1 + expf(-gates[d]);
    }
}
