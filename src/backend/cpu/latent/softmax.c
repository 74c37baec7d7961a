/* Attention among the latents, with a running softmax.
 *
 * A task is a team of one token's heads, which share each latent that they read. A block of latents
 * is gathered as rows, multiplied by the queries packed as panels, and then becomes the panels that
 * the weights are multiplied by. Blocks and parts depend only on how many positions a token sees.
 */
#include <math.h>

#include "backend/cpu/cache_element.h"
#include "backend/cpu/latent/latent.h"
#include "backend/cpu/latent/moves.h"

#define TEAM_HEADS 64
#define SCORE_STRIDE (BLOCK_TOKENS + PANEL_WIDTH)

/* Chosen latents lie anywhere, so each is fetched this many turns early. */
#define FETCH_LEAD 4

_Static_assert(TEAM_HEADS <= BLOCK_TOKENS, "one stride serves the scores and their transpose");

/* A team's softmax over some of its positions. */
typedef struct Partial {
    float *sums;   /* [heads, rank]: weighted latents */
    float *maxima; /* The largest score, for each head. */
    float *totals; /* The sum of weights. */
} Partial;

/* Operands are in the type that the kernel multiplies fastest, and have room for floats. */
typedef struct SoftmaxScratch {
    float *query;      /* One, joined to its rotated part. */
    uint8_t *queries;  /* Panels: an output for each head. */
    uint16_t *widened; /* One latent, from an FP8 cache. */
    uint8_t *latents;  /* [BLOCK_TOKENS, rank + rope_dim] */
    uint8_t *values;   /* A group of their columns, as panels: a depth for each token. */
    float *by_token;   /* [BLOCK_TOKENS, heads] of scores */
    float *scores;     /* [heads, BLOCK_TOKENS], and then their exponentials */
    uint16_t *weights; /* The exponentials again, for a kernel that takes BF16. */
    Partial whole;
    Partial part;
} SoftmaxScratch;

static Partial partial_layout(Arena *arena, LatentSizes sizes) {
    uint32_t heads = min_u32(sizes.head_count, TEAM_HEADS);

    Partial partial;
    partial.sums = arena_take(arena, heads, row_stride(sizes.rank) * sizeof(float));
    partial.maxima = arena_take(arena, heads, sizeof(float));
    partial.totals = arena_take(arena, heads, sizeof(float));
    return partial;
}

static SoftmaxScratch scratch_layout(Arena *arena, LatentSizes sizes) {
    size_t row_bytes = row_stride(sizes.rank + sizes.rope_dim) * sizeof(float);

    SoftmaxScratch scratch;
    scratch.query = arena_take(arena, 1, row_bytes);
    scratch.queries = arena_take(arena, TEAM_HEADS, row_bytes);
    scratch.widened = arena_take(arena, sizes.rank + sizes.rope_dim, sizeof(uint16_t));
    scratch.latents = arena_take(arena, BLOCK_TOKENS, row_bytes);
    scratch.values = arena_take(arena, GROUP_PANELS, panel_bytes(DTYPE_F32, BLOCK_TOKENS));
    scratch.by_token = arena_take(arena, BLOCK_TOKENS, SCORE_STRIDE * sizeof(float));
    scratch.scores = arena_take(arena, TEAM_HEADS, SCORE_STRIDE * sizeof(float));
    scratch.weights = arena_take(arena, TEAM_HEADS, SCORE_STRIDE * sizeof(uint16_t));
    scratch.whole = partial_layout(arena, sizes);
    scratch.part = partial_layout(arena, sizes);
    return scratch;
}

typedef struct SoftmaxJob {
    const Band *band;
    uint32_t teams_per_row;
    Partial parts[SPLIT_TASKS_MAX][PARTS_MAX]; /* When each part is a task. */
} SoftmaxJob;

static void parts_layout(SoftmaxJob *job, Arena *arena, LatentSizes sizes, uint32_t team_count) {
    for (uint32_t team = 0; team < team_count; team++)
        for (uint32_t part = 0; part < PARTS_MAX; part++)
            job->parts[team][part] = partial_layout(arena, sizes);
}

OpScratch softmax_scratch(LatentSizes sizes) {
    SoftmaxJob job;
    Arena shared = {0};
    Arena thread = {0};

    parts_layout(&job, &shared, sizes, SPLIT_TASKS_MAX);
    scratch_layout(&thread, sizes);
    return (OpScratch){shared.used, thread.used};
}

typedef struct Team {
    const Band *band;
    const Kernels *kernels;
    const Moves *moves;
    DType dtype; /* Of both operands. */

    uint32_t row; /* In the band. */
    uint32_t first_head;
    uint32_t head_count;
    uint32_t seen_count;
    const float *chosen; /* NULL for a token that sees every position. */

    uint32_t rank;
    uint32_t dim; /* With the rotated part. */
    SoftmaxScratch scratch;
} Team;

static Team find_team(const SoftmaxJob *job, uint32_t index, uint32_t thread) {
    const Band *band = job->band;
    const Kernels *kernels = band->cpu->host.kernels;
    LatentSizes sizes = band->attention->sizes;
    Arena arena = thread_arena(band->cpu, thread);

    uint32_t row = index / job->teams_per_row;
    uint32_t first_head = index % job->teams_per_row * TEAM_HEADS;
    uint32_t context = batch_position(band->batch, band->first_row + row) + 1;
    Tensor chosen = band->in->chosen;
    bool is_sparse = tensor_exists(chosen) && context > chosen.columns;

    return (Team){
        .band = band,
        .kernels = kernels,
        .moves = moves_for(kernels),
        .dtype = kernels->multipliers[DTYPE_BF16].input,
        .row = row,
        .first_head = first_head,
        .head_count = min_u32(TEAM_HEADS, sizes.head_count - first_head),
        .seen_count = is_sparse ? chosen.columns : context,
        .chosen = is_sparse ? row_at(chosen, band->first_row + row) : NULL,
        .rank = sizes.rank,
        .dim = sizes.rank + sizes.rope_dim,
        .scratch = scratch_layout(&arena, sizes),
    };
}

static size_t operand_row_bytes(const Team *team) {
    return row_stride(team->dim) * dtype_bytes(team->dtype);
}

static size_t query_panel_bytes(const Team *team) {
    return PANEL_WIDTH * operand_row_bytes(team);
}

/* In either type, a panel is the transpose of its rows taken as 32-bit words. */
static void pack_queries(const Team *team) {
    const SoftmaxScratch *scratch = &team->scratch;
    LatentSizes sizes = team->band->attention->sizes;
    size_t lanes = round_up(team->head_count, GROUP_WIDTH);
    memset(scratch->latents, 0, lanes * operand_row_bytes(team));

    for (uint32_t i = 0; i < team->head_count; i++) {
        uint32_t head = team->first_head + i;
        memcpy(scratch->query, band_absorbed(team->band, head, team->row),
               sizes.rank * sizeof(float));
        memcpy(scratch->query + sizes.rank, band_query(team->band, head, team->row) + sizes.key_dim,
               sizes.rope_dim * sizeof(float));
        store_input(team->kernels, team->dtype, scratch->latents, row_stride(team->dim), i,
                    scratch->query, team->dim);
    }

    size_t words = round_up(team->dim, GROUP_WIDTH) * dtype_bytes(team->dtype) / sizeof(float);
    for (size_t panel = 0; panel < lanes / PANEL_WIDTH; panel++) {
        const float *in = (const float *)(scratch->latents + panel * query_panel_bytes(team));
        float *out = (float *)(scratch->queries + panel * query_panel_bytes(team));

        for (size_t word = 0; word < words; word += PANEL_WIDTH)
            team->moves->transpose(out + word * PANEL_WIDTH, PANEL_WIDTH, in + word,
                                   operand_row_bytes(team) / sizeof(float));
    }
}

static size_t cached_bytes(const Team *team) {
    return team->dim * cache_element_bytes(team->band->attention->cache_is_fp8);
}

/* The latent of the `index`th position that the token sees. */
static const uint8_t *seen_latent(const Team *team, uint32_t index) {
    const Band *band = team->band;
    uint32_t position = team->chosen ? (uint32_t)team->chosen[index] : index;

    return latent_page(band->attention->cache, band->batch, band->first_row + team->row, position) +
           position % KV_PAGE_TOKENS * cached_bytes(team);
}

static void fetch_latent(const Team *team, uint32_t index) {
    if (index >= team->seen_count) return;

    const uint8_t *latent = seen_latent(team, index);
    for (size_t at = 0; at < cached_bytes(team); at += CACHE_LINE) __builtin_prefetch(latent + at);
}

/* The kernel reads depths in pairs, so an odd row ends in a zero and an odd block in a zero row. */
static void gather_latents(const Team *team, Range block) {
    size_t element_bytes = dtype_bytes(team->dtype);
    uint8_t *out = team->scratch.latents;

    for (uint32_t i = block.first; i < block.end; i++, out += operand_row_bytes(team)) {
        fetch_latent(team, i + FETCH_LEAD);
        const void *latent = cache_as_bf16(team->kernels, team->band->attention->cache_is_fp8,
                                           seen_latent(team, i), team->dim, team->scratch.widened);

        if (team->dtype == DTYPE_BF16)
            memcpy(out, latent, team->dim * element_bytes);
        else
            team->moves->widen_bf16((float *)out, latent, team->dim);
        if (team->dim % 2) memset(out + team->dim * element_bytes, 0, element_bytes);
    }
    if ((block.end - block.first) % 2) memset(out, 0, operand_row_bytes(team));
}

static void score_latents(const Team *team, uint32_t count) {
    const SoftmaxScratch *scratch = &team->scratch;

    for (size_t head = 0; head < team->head_count; head += GROUP_WIDTH) {
        Tile tile = {
            .input = scratch->latents,
            .input_stride = row_stride(team->dim),
            .rows = count,
            .panels = scratch->queries + head / PANEL_WIDTH * query_panel_bytes(team),
            .panel_stride = query_panel_bytes(team),
            .depth = panel_depth(team->dim),
            .output = scratch->by_token + head,
            .output_stride = SCORE_STRIDE,
        };
        multiply_group(&team->kernels->multipliers[team->dtype], &tile, tile.panels);
    }

    for (size_t head = 0; head < team->head_count; head += PANEL_WIDTH)
        for (size_t token = 0; token < count; token += PANEL_WIDTH)
            team->moves->transpose(scratch->scores + head * SCORE_STRIDE + token, SCORE_STRIDE,
                                   scratch->by_token + token * SCORE_STRIDE + head, SCORE_STRIDE);
}

/* Rescales what a head has summed, if `maximum` is above its own. */
static void raise_maximum(const Team *team, Partial partial, size_t head, float maximum) {
    if (maximum <= partial.maxima[head]) return;

    float shrink = expf((partial.maxima[head] - maximum) * team->band->attention->scale);
    float *sums = partial.sums + head * row_stride(team->rank);

    for (size_t d = 0; d < team->rank; d++) sums[d] *= shrink;
    partial.totals[head] *= shrink;
    partial.maxima[head] = maximum;
}

static void weigh_scores(const Team *team, Partial partial, uint32_t count) {
    const Kernels *kernels = team->kernels;
    size_t padded = round_up(count, PANEL_WIDTH);

    for (size_t head = 0; head < team->head_count; head++) {
        float *scores = team->scratch.scores + head * SCORE_STRIDE;
        for (size_t i = count; i < padded; i++) scores[i] = -INFINITY;

        raise_maximum(team, partial, head, kernels->max(scores, padded));
        partial.totals[head] += kernels->exp_sum(scores, scores, partial.maxima[head],
                                                 team->band->attention->scale, padded);
        if (team->dtype == DTYPE_BF16)
            kernels->to_bf16(team->scratch.weights + head * SCORE_STRIDE, scores, padded);
    }
}

static void pack_f32(float *restrict panel, const float *restrict in, size_t stride, size_t depth) {
    for (size_t k = 0; k < depth; k++)
        memcpy(panel + k * PANEL_WIDTH, in + k * stride, PANEL_WIDTH * sizeof *in);
}

static void pack_bf16(uint16_t *restrict panel, const uint16_t *restrict in, size_t stride,
                      size_t depth) {
    for (size_t k = 0; k < depth; k += 2) {
        for (size_t lane = 0; lane < PANEL_WIDTH; lane++) {
            panel[k * PANEL_WIDTH + 2 * lane] = in[k * stride + lane];
            panel[k * PANEL_WIDTH + 2 * lane + 1] = in[(k + 1) * stride + lane];
        }
    }
}

static void sum_latents(const Team *team, Partial partial, uint32_t count) {
    const SoftmaxScratch *scratch = &team->scratch;
    size_t stride = row_stride(team->dim);

    Tile tile = {
        .input = team->dtype == DTYPE_BF16 ? (void *)scratch->weights : scratch->scores,
        .input_stride = SCORE_STRIDE,
        .rows = team->head_count,
        .panels = scratch->values,
        .panel_stride = panel_bytes(team->dtype, BLOCK_TOKENS),
        .depth = panel_depth(count),
        .output_stride = row_stride(team->rank),
        .accumulates = true,
    };

    for (size_t first = 0; first < team->rank; first += GROUP_WIDTH) {
        for (size_t p = 0; p < GROUP_PANELS; p++) {
            void *panel = scratch->values + p * tile.panel_stride;
            size_t column = first + p * PANEL_WIDTH;

            if (team->dtype == DTYPE_BF16)
                pack_bf16(panel, (const uint16_t *)scratch->latents + column, stride, tile.depth);
            else
                pack_f32(panel, (const float *)scratch->latents + column, stride, tile.depth);
        }

        tile.output = partial.sums + first;
        multiply_group(&team->kernels->multipliers[team->dtype], &tile, tile.panels);
    }
}

static void attend_part(const Team *team, Partial partial, Range part) {
    memset(partial.sums, 0, team->head_count * row_stride(team->rank) * sizeof(float));
    for (size_t head = 0; head < team->head_count; head++) {
        partial.maxima[head] = -INFINITY;
        partial.totals[head] = 0;
    }

    for (uint32_t first = part.first; first < part.end; first += BLOCK_TOKENS) {
        uint32_t count = min_u32(BLOCK_TOKENS, part.end - first);

        gather_latents(team, (Range){first, first + count});
        score_latents(team, count);
        weigh_scores(team, partial, count);
        sum_latents(team, partial, count);
    }
}

static void merge_part(const Team *team, Partial whole, Partial part) {
    for (size_t head = 0; head < team->head_count; head++) {
        raise_maximum(team, whole, head, part.maxima[head]);

        float share = expf((part.maxima[head] - whole.maxima[head]) * team->band->attention->scale);
        size_t at = head * row_stride(team->rank);

        for (size_t d = 0; d < team->rank; d++) whole.sums[at + d] += part.sums[at + d] * share;
        whole.totals[head] += part.totals[head] * share;
    }
}

static void finish_team(const Team *team, Partial whole) {
    for (size_t head = 0; head < team->head_count; head++) {
        const float *sums = whole.sums + head * row_stride(team->rank);
        float *out = band_absorbed(team->band, team->first_head + head, team->row);
        float scale = 1 / whole.totals[head];

        for (size_t d = 0; d < team->rank; d++) out[d] = sums[d] * scale;
    }
}

static void whole_task(const void *context, uint32_t index, uint32_t thread) {
    Team team = find_team(context, index, thread);
    pack_queries(&team);
    attend_part(&team, team.scratch.whole, context_part(team.seen_count, 0));

    for (uint32_t i = 1; !range_is_empty(context_part(team.seen_count, i)); i++) {
        attend_part(&team, team.scratch.part, context_part(team.seen_count, i));
        merge_part(&team, team.scratch.whole, team.scratch.part);
    }
    finish_team(&team, team.scratch.whole);
}

/* These two do the same arithmetic as whole_task. */
static void part_task(const void *context, uint32_t index, uint32_t thread) {
    const SoftmaxJob *job = context;
    Team team = find_team(job, index / PARTS_MAX, thread);
    Range part = context_part(team.seen_count, index % PARTS_MAX);
    if (range_is_empty(part)) return;

    pack_queries(&team);
    attend_part(&team, job->parts[index / PARTS_MAX][index % PARTS_MAX], part);
}

static void merge_task(const void *context, uint32_t index, uint32_t thread) {
    const SoftmaxJob *job = context;
    const Partial *parts = job->parts[index];
    Team team = find_team(job, index, thread);

    for (uint32_t i = 1; !range_is_empty(context_part(team.seen_count, i)); i++)
        merge_part(&team, parts[0], parts[i]);
    finish_team(&team, parts[0]);
}

void band_attend(const Band *band, Arena shared) {
    ThreadPool *pool = band->cpu->host.pool;
    LatentSizes sizes = band->attention->sizes;

    SoftmaxJob job = {.band = band,
                      .teams_per_row = (uint32_t)divide_up(sizes.head_count, TEAM_HEADS)};
    uint32_t team_count = band->row_count * job.teams_per_row;

    if (team_count > SPLIT_TASKS_MAX) {
        thread_pool_run(pool, whole_task, &job, team_count);
        return;
    }

    parts_layout(&job, &shared, sizes, team_count);
    thread_pool_run(pool, part_task, &job, team_count * PARTS_MAX);
    thread_pool_run(pool, merge_task, &job, team_count);
}
