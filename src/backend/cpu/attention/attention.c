/* Causal attention over the paged cache: sharing it out between threads.
 * A task is a span's queries for one KV head, or TASK_QUERIES of them. When those are too few to
 * keep the threads busy, as one long stream is, each way of its context is a task.
 * New tokens are stored by the task that reads them, or beforehand if several do. */
#include "backend/cpu/attention/softmax.h"

#define SPLIT_TASKS_PER_THREAD 2
#define SPLIT_QUERIES_MAX 16

typedef struct SharedScratch {
    uint32_t *starts; /* The first task of each span. */
    uint8_t *ways;    /* A Softmax for each way of each task that is split. */
    size_t way_bytes;
} SharedScratch;

typedef struct ThreadScratch {
    WalkScratch walk;
    Softmax merged;
    Softmax way;
} ThreadScratch;

static uint32_t split_tasks_max(uint32_t thread_count) {
    return (thread_count - 1) * SPLIT_TASKS_PER_THREAD;
}

static SharedScratch shared_layout(Arena *arena, const OpBounds *bounds, uint32_t thread_count) {
    Arena way = {0};
    softmax_layout(&way, SPLIT_QUERIES_MAX, bounds->head_dim);

    SharedScratch scratch = {.way_bytes = round_up(way.used, ARENA_ALIGN)};
    scratch.starts = arena_take(arena, bounds->spans, sizeof(uint32_t));
    scratch.ways =
        arena_take(arena, (size_t)split_tasks_max(thread_count) * WAYS, scratch.way_bytes);
    return scratch;
}

static ThreadScratch thread_layout(Arena *arena, const OpBounds *bounds) {
    ThreadScratch scratch;
    scratch.walk = walk_scratch_layout(arena, bounds->head_dim);
    scratch.merged = softmax_layout(arena, TASK_QUERIES, bounds->head_dim);
    scratch.way = softmax_layout(arena, TASK_QUERIES, bounds->head_dim);
    return scratch;
}

OpScratch attention_scratch(const OpBounds *bounds, uint32_t thread_count) {
    Arena shared = {0};
    Arena thread = {0};
    shared_layout(&shared, bounds, thread_count);
    thread_layout(&thread, bounds);
    return (OpScratch){shared.used, thread.used};
}

typedef struct AttentionJob {
    const CpuBackend *cpu;
    const Attention *attention;
    const Batch *batch;
    Tensor out;
    Tensor qkv;
    Appending appending;
    SharedScratch shared;

    uint32_t round;
    uint32_t task_count;
    uint32_t way_count; /* Those that the longest context reaches. */
    bool splits;
    bool appends_apart; /* Some span's tokens are stored in a job of their own, beforehand. */
} AttentionJob;

static uint32_t queries_per_head(const AttentionJob *job, const Span *span) {
    return span->row_count * (job->attention->head_count / job->attention->kv_head_count);
}

static uint32_t tasks_per_head(const AttentionJob *job, const Span *span) {
    return (uint32_t)divide_up(queries_per_head(job, span), TASK_QUERIES);
}

static ThreadScratch scratch_of(const AttentionJob *job, uint32_t thread) {
    Arena arena = thread_arena(job->cpu, thread);
    return thread_layout(&arena, &job->cpu->bounds);
}

static Queries find_queries(const AttentionJob *job, uint32_t task, WalkScratch scratch) {
    const uint32_t *starts = job->shared.starts;
    uint32_t low = 0;

    for (uint32_t high = job->batch->span_count; high - low > 1;) {
        uint32_t middle = (low + high) / 2;
        if (starts[middle] <= task)
            low = middle;
        else
            high = middle;
    }

    Span span = span_in_round(job->attention, &job->batch->spans[low], job->round);
    uint32_t per_head = tasks_per_head(job, &span);
    uint32_t first = (task - starts[low]) % per_head * TASK_QUERIES;

    return (Queries){
        .kernels = job->cpu->host.kernels,
        .attention = job->attention,
        .qkv = job->qkv,
        .span = span,
        .kv_head = (task - starts[low]) / per_head,
        .first = first,
        .count = min_u32(TASK_QUERIES, queries_per_head(job, &span) - first),
        .scratch = scratch,
    };
}

/* A task that alone reads a head's new tokens stores them too, so they stay in its core's cache. */
static bool appends_in_task(const AttentionJob *job, const Span *span) {
    return !job->splits && tasks_per_head(job, span) <= 1;
}

static void append_task(const void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const AttentionJob *job = context;
    Queries queries = find_queries(job, task, (WalkScratch){0});
    if (appends_in_task(job, &queries.span)) return;

    uint32_t group = job->attention->head_count / job->attention->kv_head_count;
    cache_append(&job->appending, &queries.span, queries.kv_head,
                 (uint32_t)divide_up(queries.first, group),
                 (uint32_t)divide_up(queries.first + queries.count, group));
}

static void whole_task(const void *context, uint32_t task, uint32_t thread) {
    const AttentionJob *job = context;
    ThreadScratch scratch = scratch_of(job, thread);
    Queries queries = find_queries(job, task, scratch.walk);

    if (job->way_count == 1 && task + 1 < job->task_count) {
        Queries next = find_queries(job, task + 1, scratch.walk);
        queries.following = queries_first_keys(&next);
    }
    if (appends_in_task(job, &queries.span))
        cache_append(&job->appending, &queries.span, queries.kv_head, 0, queries.span.row_count);

    queries_prepare(&queries);
    softmax_walk(&queries, 0, scratch.merged);

    for (uint32_t way = 1; way < job->way_count; way++) {
        if (!queries_reach(&queries, way)) continue;

        softmax_walk(&queries, way, scratch.way);
        softmax_merge(&queries, scratch.merged, scratch.way);
    }
    softmax_finish(&queries, scratch.merged, job->out);
}

static Softmax shared_way(const AttentionJob *job, size_t task, size_t way) {
    Arena arena = {.base = job->shared.ways + (task * WAYS + way) * job->shared.way_bytes,
                   .size = job->shared.way_bytes};
    return softmax_layout(&arena, SPLIT_QUERIES_MAX, job->cpu->bounds.head_dim);
}

static void way_task(const void *context, uint32_t index, uint32_t thread) {
    const AttentionJob *job = context;
    uint32_t task = index / job->way_count;
    uint32_t way = index % job->way_count;
    Queries queries = find_queries(job, task, scratch_of(job, thread).walk);

    queries_prepare(&queries);
    softmax_walk(&queries, way, shared_way(job, task, way));
}

static void merge_task(const void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const AttentionJob *job = context;
    Queries queries = find_queries(job, task, (WalkScratch){0});
    Softmax merged = shared_way(job, task, 0);

    for (uint32_t way = 1; way < job->way_count; way++)
        softmax_merge(&queries, merged, shared_way(job, task, way));
    softmax_finish(&queries, merged, job->out);
}

/* Numbers the tasks of the job's round, and decides how to run them. */
static void plan_round(AttentionJob *job) {
    uint32_t most_queries = 0;
    uint32_t longest = 0;
    job->task_count = 0;

    for (uint32_t i = 0; i < job->batch->span_count; i++) {
        Span span = span_in_round(job->attention, &job->batch->spans[i], job->round);
        job->shared.starts[i] = job->task_count;
        job->task_count += job->attention->kv_head_count * tasks_per_head(job, &span);

        most_queries = max_u32(most_queries, queries_per_head(job, &span));
        longest = max_u32(longest, span.first_position + span.row_count);
    }

    uint32_t window = job->attention->window;
    job->way_count = min_u32(WAYS, (uint32_t)divide_up(longest, STRETCH_TOKENS));

    job->splits = job->way_count > 1 && (window == 0 || window > STRETCH_TOKENS) &&
                  most_queries <= SPLIT_QUERIES_MAX &&
                  job->task_count <= split_tasks_max(job->cpu->host.thread_count);
    job->appends_apart = job->splits || most_queries > TASK_QUERIES;
}

void cpu_attend(Backend *backend, Tensor out, Tensor qkv, Tensor angles, const Attention *attention,
                const Batch *batch) {
    CpuBackend *cpu = cpu_of(backend);
    ThreadPool *pool = cpu->host.pool;
    CHECK(batch->span_count <= cpu->bounds.spans && attention->head_dim <= cpu->bounds.head_dim);
    CHECK(attention->head_dim % 2 == 0 && attention->head_dim <= HEAD_DIM_MAX);

    Arena shared = shared_arena(cpu);
    AttentionJob job = {
        .cpu = cpu,
        .attention = attention,
        .batch = batch,
        .out = out,
        .qkv = qkv,
        .appending = {cpu->host.kernels, attention, qkv, angles},
        .shared = shared_layout(&shared, &cpu->bounds, cpu->host.thread_count),
    };

    for (;; job.round++) {
        plan_round(&job);
        if (job.task_count == 0) return;

        if (job.appends_apart) thread_pool_run(pool, append_task, &job, job.task_count);
        if (job.splits) thread_pool_run(pool, way_task, &job, job.task_count * job.way_count);
        thread_pool_run(pool, job.splits ? merge_task : whole_task, &job, job.task_count);
    }
}
