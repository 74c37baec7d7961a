/* Causal attention over the paged cache, with a running softmax.
 *
 * A task takes the queries that share a KV head, so they share its reads. It walks the context in
 * blocks at fixed positions. A position that a query cannot see gets a weight of exactly zero and
 * changes no bit, so a query's result does not depend on which others share its task. */
#include <math.h>

#include "backend/cpu/cache_element.h"
#include "backend/cpu/ops.h"

#define TASK_QUERIES 48
#define BLOCK_TOKENS 256
#define SCORE_STRIDE (BLOCK_TOKENS + PANEL_WIDTH)

typedef struct AttentionScratch {
    void *queries;     /* [TASK_QUERIES, head_dim], as the kernel takes them */
    float *scores;     /* [TASK_QUERIES, BLOCK_TOKENS], and then their exponentials */
    uint16_t *weights; /* The exponentials again, for a kernel that takes BF16. */
    float *sums;       /* [TASK_QUERIES, head_dim]: weighted values */
    float *maxima;     /* The largest score so far, for each query. */
    float *totals;     /* The sum of weights so far. */
    uint16_t *widened; /* A page of keys or of values, from an FP8 cache. */
} AttentionScratch;

static AttentionScratch scratch_layout(Arena *arena, const OpBounds *bounds) {
    size_t head_bytes = row_stride(bounds->head_dim) * sizeof(float);

    AttentionScratch scratch;
    scratch.queries = arena_take(arena, TASK_QUERIES, head_bytes);
    scratch.scores = arena_take(arena, TASK_QUERIES, SCORE_STRIDE * sizeof(float));
    scratch.weights = arena_take(arena, TASK_QUERIES, SCORE_STRIDE * sizeof(uint16_t));
    scratch.sums = arena_take(arena, TASK_QUERIES, head_bytes);
    scratch.maxima = arena_take(arena, TASK_QUERIES, sizeof(float));
    scratch.totals = arena_take(arena, TASK_QUERIES, sizeof(float));
    scratch.widened = arena_take(arena, round_up(bounds->head_dim, GROUP_WIDTH),
                                 KV_PAGE_TOKENS * sizeof(uint16_t));
    return scratch;
}

/* The first task of each span. */
static uint32_t *starts_layout(Arena *arena, const OpBounds *bounds) {
    return arena_take(arena, bounds->spans, sizeof(uint32_t));
}

OpScratch attention_scratch(const OpBounds *bounds) {
    Arena shared = {0};
    Arena thread = {0};
    starts_layout(&shared, bounds);
    scratch_layout(&thread, bounds);
    return (OpScratch){shared.used, thread.used};
}

typedef struct AttentionJob {
    const CpuBackend *cpu;
    const Kernels *kernels;
    const Multiplier *multiplier;
    const Attention *attention;
    const Batch *batch;
    Tensor out;
    Tensor qkv;
    uint32_t group; /* Query heads for each KV head. */
    uint32_t round;
    uint32_t *starts;
} AttentionJob;

/* A span's queries for one KV head are numbered by token and then by head. */
typedef struct Task {
    const AttentionJob *job;
    Span span;
    uint32_t kv_head;
    uint32_t first_query;
    uint32_t query_count;
    size_t head_stride;
    AttentionScratch scratch;
} Task;

/* Half-open positions. */
typedef struct Range {
    uint32_t first;
    uint32_t end;
} Range;

static uint32_t query_token(const Task *task, uint32_t query) {
    return (task->first_query + query) / task->job->group;
}

static size_t query_head(const Task *task, uint32_t query) {
    return task->kv_head * task->job->group + (task->first_query + query) % task->job->group;
}

static const float *query_input(const Task *task, uint32_t query) {
    const Attention *attention = task->job->attention;
    const float *row = row_at(task->job->qkv, task->span.first_row + query_token(task, query));
    return row + query_head(task, query) * attention->head_dim * (attention->gates_heads ? 2 : 1);
}

static float *query_output(const Task *task, uint32_t query) {
    float *row = row_at(task->job->out, task->span.first_row + query_token(task, query));
    return row + query_head(task, query) * task->job->attention->head_dim;
}

static Range query_sees(const Task *task, uint32_t query) {
    uint32_t window = task->job->attention->window;
    uint32_t end = task->span.first_position + query_token(task, query) + 1;
    return (Range){window > 0 && end > window ? end - window : 0, end};
}

static const uint8_t *keys_at(const Task *task, uint32_t position) {
    return cache_keys(task->job->attention, &task->span, position, task->kv_head);
}

static const uint8_t *values_at(const Task *task, uint32_t position) {
    return cache_values(task->job->attention, &task->span, position, task->kv_head);
}

static const uint8_t *as_panels(const Task *task, const uint8_t *page, size_t dim) {
    return cache_as_bf16(task->job->kernels, task->job->attention->cache_is_fp8, page,
                         dim * KV_PAGE_TOKENS, task->scratch.widened);
}

static void score_block(const Task *task, Range block) {
    uint32_t dim = task->job->attention->head_dim;

    for (uint32_t at = block.first; at < block.end; at += KV_PAGE_TOKENS) {
        Tile tile = {
            .input = task->scratch.queries,
            .input_stride = task->head_stride,
            .rows = task->query_count,
            .panels = as_panels(task, keys_at(task, at), dim),
            .panel_stride = panel_bytes(DTYPE_BF16, dim),
            .depth = dim,
            .output = task->scratch.scores + (at - block.first),
            .output_stride = SCORE_STRIDE,
        };

        uint32_t next = at + KV_PAGE_TOKENS;
        multiply_group(task->job->multiplier, tile,
                       next < block.end ? keys_at(task, next) : values_at(task, block.first));
    }
}

/* Turns one query's scores into weights, and rescales what it has summed if the maximum rose. */
static void weigh_scores(const Task *task, Range block, uint32_t query) {
    const Kernels *kernels = task->job->kernels;
    const AttentionScratch *scratch = &task->scratch;
    uint32_t dim = task->job->attention->head_dim;
    float scale = 1 / sqrtf((float)dim);

    float *scores = scratch->scores + (size_t)query * SCORE_STRIDE;
    size_t count = round_up(block.end - block.first, PANEL_WIDTH);
    Range seen = query_sees(task, query);

    size_t first = min_size(sub_sat(seen.first, block.first), count);
    size_t end = min_size(sub_sat(seen.end, block.first), count);
    for (size_t i = 0; i < first; i++) scores[i] = -INFINITY;
    for (size_t i = end; i < count; i++) scores[i] = -INFINITY;

    float maximum = kernels->max(scores, count);
    if (maximum > scratch->maxima[query]) {
        float shrink = expf((scratch->maxima[query] - maximum) * scale);
        float *sums = scratch->sums + query * task->head_stride;

        for (size_t d = 0; d < dim; d++) sums[d] *= shrink;
        scratch->totals[query] *= shrink;
        scratch->maxima[query] = maximum;
    }

    scratch->totals[query] +=
        kernels->exp_sum(scores, scores, scratch->maxima[query], scale, count);
    if (task->job->multiplier->input == DTYPE_BF16)
        kernels->to_bf16(scratch->weights + (size_t)query * SCORE_STRIDE, scores, count);
}

static void sum_block(const Task *task, Range block, uint32_t context_end) {
    DType input = task->job->multiplier->input;
    const void *weights =
        input == DTYPE_BF16 ? (void *)task->scratch.weights : task->scratch.scores;
    size_t panel_stride = panel_bytes(DTYPE_BF16, KV_PAGE_TOKENS);

    for (uint32_t at = block.first; at < block.end; at += KV_PAGE_TOKENS) {
        const uint8_t *values = as_panels(task, values_at(task, at),
                                          round_up(task->job->attention->head_dim, GROUP_WIDTH));

        uint32_t next = at + KV_PAGE_TOKENS;
        const uint8_t *ahead = next < block.end     ? values_at(task, next)
                               : next < context_end ? keys_at(task, next)
                                                    : values;

        for (size_t d = 0; d < task->job->attention->head_dim; d += GROUP_WIDTH) {
            size_t offset = d / PANEL_WIDTH * panel_stride;
            Tile tile = {
                .input = (const uint8_t *)weights + (at - block.first) * dtype_bytes(input),
                .input_stride = SCORE_STRIDE,
                .rows = task->query_count,
                .panels = values + offset,
                .panel_stride = panel_stride,
                .depth = panel_depth(min_u32(KV_PAGE_TOKENS, block.end - at)),
                .output = task->scratch.sums + d,
                .output_stride = task->head_stride,
                .accumulates = true,
            };
            multiply_group(task->job->multiplier, tile, ahead + offset);
        }
    }
}

static void begin_queries(const Task *task) {
    const AttentionJob *job = task->job;
    const AttentionScratch *scratch = &task->scratch;
    const float *sinks = job->attention->sinks.data;
    float root = sqrtf((float)job->attention->head_dim);

    for (uint32_t query = 0; query < task->query_count; query++) {
        store_input(job->kernels, job->multiplier->input, scratch->queries, task->head_stride,
                    query, query_input(task, query), job->attention->head_dim);

        /* A sink is one more score, seen first. Scores are kept unscaled. */
        scratch->maxima[query] = sinks ? sinks[query_head(task, query)] * root : -INFINITY;
        scratch->totals[query] = sinks ? 1 : 0;
    }
    memset(scratch->sums, 0, task->query_count * task->head_stride * sizeof(float));
}

static void finish_queries(const Task *task) {
    size_t dim = task->job->attention->head_dim;

    for (uint32_t query = 0; query < task->query_count; query++) {
        const float *sums = task->scratch.sums + query * task->head_stride;
        float *out = query_output(task, query);
        float scale = 1 / task->scratch.totals[query];

        for (size_t d = 0; d < dim; d++) out[d] = sums[d] * scale;
        if (!task->job->attention->gates_heads) continue;

        const float *gates = query_input(task, query) + dim;
        for (size_t d = 0; d < dim; d++) out[d] /= 1 + expf(-gates[d]);
    }
}

static uint32_t tasks_per_head(const AttentionJob *job, const Span *span) {
    return (uint32_t)divide_up((size_t)span->row_count * job->group, TASK_QUERIES);
}

static Task find_task(const AttentionJob *job, uint32_t index, uint32_t thread) {
    const uint32_t *starts = job->starts;
    uint32_t low = 0;

    for (uint32_t high = job->batch->span_count; high - low > 1;) {
        uint32_t middle = (low + high) / 2;
        if (starts[middle] <= index)
            low = middle;
        else
            high = middle;
    }

    Span span = span_in_round(job->attention, &job->batch->spans[low], job->round);
    uint32_t per_head = tasks_per_head(job, &span);
    uint32_t first_query = (index - starts[low]) % per_head * TASK_QUERIES;
    Arena arena = thread_arena(job->cpu, thread);

    return (Task){
        .job = job,
        .span = span,
        .kv_head = (index - starts[low]) / per_head,
        .first_query = first_query,
        .query_count = min_u32(TASK_QUERIES, span.row_count * job->group - first_query),
        .head_stride = row_stride(job->attention->head_dim),
        .scratch = scratch_layout(&arena, &job->cpu->bounds),
    };
}

static void attention_task(const void *context, uint32_t index, uint32_t thread) {
    Task task = find_task(context, index, thread);
    uint32_t first = query_sees(&task, 0).first / KV_PAGE_TOKENS * KV_PAGE_TOKENS;
    uint32_t end = query_sees(&task, task.query_count - 1).end;

    begin_queries(&task);

    while (first < end) {
        Range block = {first, min_u32(end, (first / BLOCK_TOKENS + 1) * BLOCK_TOKENS)};

        score_block(&task, block);
        for (uint32_t query = 0; query < task.query_count; query++)
            weigh_scores(&task, block, query);
        sum_block(&task, block, end);

        first = block.end;
    }

    finish_queries(&task);
}

/* Returns the number of tasks in the job's round. */
static uint32_t number_tasks(const AttentionJob *job) {
    uint32_t count = 0;

    for (uint32_t i = 0; i < job->batch->span_count; i++) {
        Span span = span_in_round(job->attention, &job->batch->spans[i], job->round);
        job->starts[i] = count;
        count += job->attention->kv_head_count * tasks_per_head(job, &span);
    }
    return count;
}

void cpu_attend(Backend *backend, Tensor out, Tensor qkv, Tensor angles, const Attention *attention,
                const Batch *batch) {
    CpuBackend *cpu = cpu_of(backend);
    CHECK(batch->span_count <= cpu->bounds.spans && attention->head_dim <= cpu->bounds.head_dim);

    Arena shared = shared_arena(cpu);

    AttentionJob job = {
        .cpu = cpu,
        .kernels = cpu->host.kernels,
        .multiplier = &cpu->host.kernels->multipliers[DTYPE_BF16],
        .attention = attention,
        .batch = batch,
        .out = out,
        .qkv = qkv,
        .group = attention->head_count / attention->kv_head_count,
        .starts = starts_layout(&shared, &cpu->bounds),
    };

    for (uint32_t task_count; (task_count = number_tasks(&job)) > 0; job.round++) {
        cache_append(cpu, qkv, angles, attention, batch, job.round);
        thread_pool_run(cpu->host.pool, attention_task, &job, task_count);
    }
}
