#include "engine/stage.h"

#include <math.h>

#include "base/log.h"
#include "engine/draft.h"

/* Logits are computed this many rows at a time, so scratch never holds vocabulary × chunk.
 * Each round reads the head again, which a few rows would not repay. */
#define LOGIT_ROWS_MIN 8
#define LOGIT_ROWS_MAX 32

static void submit(PipelineStage *link, const Step *step, const StageOutput *before);
static StageOutput collect(PipelineStage *link, const Step *step);

static Tensor passed_rows(const Model *model, PassedBuffer buffer) {
    return buffer == PASSED_HIDDEN ? model->hidden : model->selection;
}

/* A layer that indexes makes a selection of its own. */
static bool passes(const Model *model, PassedBuffer buffer) {
    return tensor_exists(passed_rows(model, buffer)) &&
           !(buffer == PASSED_SELECTION && model->shape->layers[model->layers.end].indexes);
}

static void passed_layout(Stage *stage, Arena *host) {
    for (PassedBuffer buffer = 0; buffer < PASSED_COUNT; buffer++) {
        Tensor rows = passed_rows(&stage->model, buffer);
        if (passes(&stage->model, buffer))
            stage->passed[buffer] = arena_take(host, rows.rows, rows.columns * sizeof(float));
    }
}

/* The first stage's scheduler takes snapshots for the later ones too. */
static bool whole_has_states(ModelLayout layout) {
    Arena counted = {0};
    Model whole = {.shape = layout.model->shape,
                   .backend = gpu_layout_backend(),
                   .layers = {0, layout.model->shape->layer_count},
                   .share = SHARE_WHOLE};

    layout.model = &whole;
    layout.kv_cache = layout.scratch = layout.host = &counted;
    model_layout_work(&layout);
    return whole.has_states;
}

static void results_layout(Stage *stage, const StageSpec *spec, Arena *host) {
    const Shape *shape = spec->shape;
    stage->results = arena_take(host, spec->sizes.max_num_batched_tokens, sizeof *stage->results);

    const Model *model = &stage->model;
    if (spec->device || model->share.count > 1)
        stage->outputs =
            arena_take(host, model->logits.rows, model_output_stride(model) * sizeof(float));

    if (shape->embeds) {
        stage->hidden_rows =
            arena_take(host, spec->sizes.max_num_seqs, shape->width * sizeof(float));
        return;
    }

    stage->sampler_count = min_u32(spec->thread_count, stage->model.logits.rows);
    stage->samplers = arena_take(host, stage->sampler_count, sizeof *stage->samplers);

    for (uint32_t i = 0; i < stage->sampler_count; i++) {
        Sampler sampler = sampler_layout(host, spec->kernels, shape->vocab_size);
        if (stage->samplers) stage->samplers[i] = sampler;
    }
}

static bool weights_layout(Stage *stage, const StageSpec *spec, StageMemory memory, Error *err) {
    stage->weights = (Weights){
        .checkpoint = spec->checkpoint,
        .shape = spec->shape,
        .backend = stage->model.backend,
        .memory = memory.weights,
        .table = memory.table,
        .share = stage->model.share,
        .requantized = spec->requantized,
    };
    model_layout_weights(&stage->model, &stage->weights);

    if (stage->weights.failed) *err = stage->weights.error;
    return !stage->weights.failed;
}

bool stage_layout(Stage *stage, const StageSpec *spec, StageMemory memory, Error *err) {
    EngineSizes sizes = spec->sizes;
    ThreadPool *pool = thread_pool_layout(memory.host, spec->thread_count);

    *stage = (Stage){.link = {submit, collect, NULL},
                     .cpu = cpu_backend((Host){pool, spec->thread_count, spec->kernels})};
    if (spec->device) stage->gpu = gpu_backend(spec->device);

    stage->model = (Model){
        .shape = spec->shape,
        .backend = spec->device ? &stage->gpu.backend : &stage->cpu.backend,
        .layers = spec->layers,
        .share = {spec->share_index, max_u32(spec->share_count, 1)},
        .collective = spec->collective,
        .page_blocks = {.block_bytes = spec->kv_block_bytes,
                        .page_count_max = engine_kv_tokens_max(sizes) / KV_PAGE_TOKENS},
    };
    if (memory.weights && !weights_layout(stage, spec, memory, err)) return false;

    uint32_t logit_rows_min = sizes.speculates ? DRAFT_STEP_ROWS : LOGIT_ROWS_MIN;
    uint32_t logit_rows = min_u32(max_u32(sizes.max_num_seqs, logit_rows_min), LOGIT_ROWS_MAX);
    ModelLayout layout = {
        .model = &stage->model,
        .kv_cache = memory.kv_cache,
        .scratch = memory.scratch,
        .host = memory.host,
        .page_count = sizes.kv_tokens / KV_PAGE_TOKENS,
        .slot_count = sizes.max_num_seqs + engine_snapshot_count(sizes),
        .context_max = sizes.max_model_len,
        .cache_is_fp8 = spec->cache_is_fp8,
        .rows_max = sizes.max_num_batched_tokens,
        .spans_max = sizes.max_num_seqs,
        .logit_rows_max = min_u32(logit_rows, sizes.max_num_batched_tokens),
    };
    model_layout_work(&layout);

    bool is_last = model_has_head(&stage->model);
    stage->model_has_states = stage->model.has_states ||
                              (spec->layers.first == 0 && !is_last && whole_has_states(layout));

    if (!is_last)
        passed_layout(stage, memory.host);
    else if (spec->share_index == 0)
        results_layout(stage, spec, memory.host);
    return true;
}

void stage_borrow_threads(Stage *stage, const Stage *owner) {
    stage->cpu.host.pool = owner->cpu.host.pool;
    stage->borrows_threads = true;
}

bool stage_load(Stage *stage, Arena staging, Progress progress, Error *err) {
    CHECK(stage->model.share.count == 1 || stage->model.collective);
    return (stage->borrows_threads || thread_pool_start(stage->cpu.host.pool, err)) &&
           model_load(&stage->model, &stage->weights, staging, progress, err);
}

void stage_close(Stage *stage) {
    if (!stage->borrows_threads) thread_pool_stop(stage->cpu.host.pool);
}

static void submit(PipelineStage *link, const Step *step, const StageOutput *before) {
    const Model *model = &((Stage *)link)->model;

    for (PassedBuffer buffer = 0; before && buffer < PASSED_COUNT; buffer++) {
        if (!before->buffers[buffer].values) continue;

        Tensor rows = tensor_first_rows(passed_rows(model, buffer), step->batch.row_count);
        CHECK(rows.columns == before->buffers[buffer].columns);
        model->backend->ops->write_rows(model->backend, rows, before->buffers[buffer].values);
    }

    for (uint32_t i = 0; i < step->restore_count; i++)
        model_copy_slot(model, step->restores[i].from, step->restores[i].to);
    model_forward(model, &step->batch);
    for (uint32_t i = 0; i < step->save_count; i++)
        model_copy_slot(model, step->saves[i].from, step->saves[i].to);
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

/* Copied, as the next round of outputs takes their place. */
static void keep_hidden_rows(const SampleJob *job) {
    const Stage *stage = job->stage;
    size_t width = stage->model.shape->width;

    for (uint32_t i = 0; i < job->count; i++) {
        CHECK(job->samples[i].wants_hidden);
        float *kept = stage->hidden_rows + (size_t)(&job->results[i] - stage->results) * width;
        job->results[i].hidden = memcpy(kept, job->logits[i], width * sizeof *kept);
    }
}

/* A NaN anywhere in the layers reaches every output, so the first is enough to look at. */
static void warn_of_nan(Stage *stage, const float *outputs) {
    if (!isnan(outputs[0]) || stage->has_warned_of_nan) return;

    stage->has_warned_of_nan = true;
    log_warning("the model's output is not a number, so its answers mean nothing; its weights are "
                "probably corrupt, so download or copy them again");
}

static const SampleResult *sample_all(Stage *stage, const Step *step) {
    Backend *backend = stage->model.backend;
    uint32_t rows_max = stage->model.logits.rows;

    for (uint32_t first = 0; first < step->sample_count; first += rows_max) {
        SampleJob job = {
            .stage = stage,
            .samples = step->samples + first,
            .count = min_u32(rows_max, step->sample_count - first),
        };

        uint32_t rows[LOGIT_ROWS_MAX];
        for (uint32_t i = 0; i < job.count; i++) rows[i] = job.samples[i].row;

        Tensor logits = model_outputs(&stage->model, rows, job.count);
        if (stage->outputs || !stage->results)
            model_read_outputs(&stage->model, logits, stage->outputs);
        if (!stage->results) continue; /* The group's first rank samples. */

        job.results = stage->results + first;
        for (uint32_t i = 0; i < job.count; i++) {
            job.logits[i] = stage->outputs ? stage->outputs + i * model_output_stride(&stage->model)
                                           : backend->ops->read_row(backend, logits, i);
            warn_of_nan(stage, job.logits[i]);
        }

        if (stage->model.shape->embeds)
            keep_hidden_rows(&job);
        else
            thread_pool_run(stage->cpu.host.pool, sample_task, &job,
                            min_u32(job.count, stage->sampler_count));
    }
    return stage->results;
}

static StageOutput collect(PipelineStage *link, const Step *step) {
    Stage *stage = (Stage *)link;
    Backend *backend = stage->model.backend;
    StageOutput output = {.results =
                              model_has_head(&stage->model) ? sample_all(stage, step) : NULL};

    for (PassedBuffer buffer = 0; buffer < PASSED_COUNT; buffer++) {
        if (!stage->passed[buffer]) continue;

        Tensor rows = tensor_first_rows(passed_rows(&stage->model, buffer), step->batch.row_count);
        backend->ops->read_rows(backend, rows, stage->passed[buffer]);
        output.buffers[buffer] = (PassedRows){stage->passed[buffer], rows.columns};
    }

    if (backend->ops->finish) backend->ops->finish(backend);
    return output;
}
