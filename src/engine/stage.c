#include "engine/stage.h"

/* Logits are computed this many rows at a time, so scratch never holds vocabulary × chunk.
 * Each round reads the head again, which a few rows would not repay. */
#define LOGIT_ROWS_MIN 8
#define LOGIT_ROWS_MAX 32

static void samplers_layout(Stage *stage, const StageSpec *spec, Arena *scratch) {
    stage->sampler_count = min_u32(spec->thread_count, stage->model.logits.rows);
    stage->samplers = arena_take(scratch, stage->sampler_count, sizeof *stage->samplers);

    for (uint32_t i = 0; i < stage->sampler_count; i++) {
        Sampler sampler = sampler_layout(scratch, spec->kernels, spec->shape->vocab_size);
        if (stage->samplers) stage->samplers[i] = sampler;
    }
    stage->results =
        arena_take(scratch, spec->sizes.max_num_batched_tokens, sizeof *stage->results);
}

bool stage_layout(Stage *stage, const StageSpec *spec, StageMemory memory, Error *err) {
    EngineSizes sizes = spec->sizes;
    ThreadPool *pool = thread_pool_layout(memory.scratch, spec->thread_count);

    *stage = (Stage){.cpu = cpu_backend((Host){pool, spec->thread_count, spec->kernels})};
    stage->weights = (Weights){
        .checkpoint = spec->checkpoint,
        .shape = spec->shape,
        .backend = &stage->cpu.backend,
        .memory = memory.weights,
        .table = memory.scratch,
    };

    uint32_t logit_rows = min_u32(max_u32(sizes.max_num_seqs, LOGIT_ROWS_MIN), LOGIT_ROWS_MAX);
    ModelLayout layout = {
        .weights = &stage->weights,
        .kv_cache = memory.kv_cache,
        .scratch = memory.scratch,
        .page_count = sizes.kv_tokens / KV_PAGE_TOKENS,
        .rows_max = sizes.max_num_batched_tokens,
        .spans_max = sizes.max_num_seqs,
        .logit_rows_max = min_u32(logit_rows, sizes.max_num_batched_tokens),
    };
    stage->model = model_layout(spec->layers, &layout);
    if (tensor_exists(stage->model.logits)) samplers_layout(stage, spec, memory.scratch);

    if (stage->weights.failed) *err = stage->weights.error;
    return !stage->weights.failed;
}

bool stage_load(Stage *stage, Arena staging, Progress progress, Error *err) {
    return thread_pool_start(stage->cpu.host.pool, err) &&
           model_load(&stage->model, &stage->weights, staging, progress, err);
}

void stage_close(Stage *stage) {
    thread_pool_stop(stage->cpu.host.pool);
}

void stage_submit(Stage *stage, const Step *step) {
    model_forward(&stage->model, &step->batch);
}

typedef struct SampleJob {
    const Stage *stage;
    const Sample *samples;
    SampleResult *results;
    uint32_t count;
    const float *logits[LOGIT_ROWS_MAX];
} SampleJob;

/* A task for each sampler, as there may be more threads than samplers. */
static void sample_task(const void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    const SampleJob *job = context;
    const Stage *stage = job->stage;

    for (uint32_t i = task; i < job->count; i += stage->sampler_count)
        sampler_run(&stage->samplers[task], job->logits[i], &job->samples[i], &job->results[i]);
}

const SampleResult *stage_collect(Stage *stage, const Step *step) {
    Backend *backend = stage->model.backend;
    uint32_t rows_max = stage->model.logits.rows;

    for (uint32_t first = 0; first < step->sample_count; first += rows_max) {
        SampleJob job = {
            .stage = stage,
            .samples = step->samples + first,
            .results = stage->results + first,
            .count = min_u32(rows_max, step->sample_count - first),
        };

        uint32_t rows[LOGIT_ROWS_MAX];
        for (uint32_t i = 0; i < job.count; i++) rows[i] = job.samples[i].row;

        Tensor logits = model_logits(&stage->model, rows, job.count);
        for (uint32_t i = 0; i < job.count; i++)
            job.logits[i] = backend->ops->read_row(backend, logits, i);

        thread_pool_run(stage->cpu.host.pool, sample_task, &job,
                        min_u32(job.count, stage->sampler_count));
    }
    return stage->results;
}
