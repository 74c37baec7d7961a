/* The gated delta net in two rounds of tasks, each for one head of one span: first the queries and
 * keys, which value heads share, and then the value heads. Prefill and decode take the same path.
 */
#include <math.h>

#include "backend/cpu/delta_net/convolution.h"
#include "backend/cpu/delta_net/strip.h"

/* Added to the squared length of a query or a key. */
#define LENGTH_EPSILON 1e-6F

/* Past this, softplus(x) is x to a float's precision. */
#define SOFTPLUS_LINEAR 20.0F

typedef struct Job {
    const CpuBackend *cpu;
    const DeltaNet *net;
    const Batch *batch;
    Tensor out;
    Tensor qkvz;
    Tensor controls;
} Job;

OpScratch delta_net_scratch(const OpBounds *bounds) {
    Arena counted = {0};
    convolver_layout(&counted, bounds->delta_net);
    return (OpScratch){.thread_bytes = counted.used};
}

static Span tile_of(const Span *span, uint32_t done) {
    Span tile = *span;
    tile.first_row += done;
    tile.first_position += done;
    tile.row_count = min_u32(span->row_count - done, TILE_TOKENS);
    return tile;
}

/* Replaces one head's queries or keys with what the recurrence reads. */
static void prepare_key_head(const void *context, uint32_t task, uint32_t thread) {
    const Job *job = context;
    const Kernels *kernels = job->cpu->host.kernels;
    DeltaNetSizes sizes = job->net->sizes;

    const Span *span = &job->batch->spans[task % job->batch->span_count];
    uint32_t head = task / job->batch->span_count;
    Channels channels = {head * sizes.key_dim, sizes.key_dim};

    Arena scratch = thread_arena(job->cpu, thread);
    Convolver convolver = convolver_layout(&scratch, sizes);

    /* An RMS norm gives a length of √key_dim. Keys want 1, and queries 1 / √key_dim. */
    float dim = (float)sizes.key_dim;
    float scale = head < sizes.key_head_count ? 1 / dim : 1 / sqrtf(dim);
    float scales[HEAD_DIM_MAX];
    for (size_t i = 0; i < sizes.key_dim; i++) scales[i] = scale;

    for (uint32_t done = 0; done < span->row_count; done += TILE_TOKENS) {
        Span tile = tile_of(span, done);
        convolve(&convolver, kernels, job->net, job->qkvz, tile, channels);

        for (size_t i = 0; i < tile.row_count; i++)
            kernels->rms_norm(row_at(job->qkvz, tile.first_row + i) + channels.first,
                              convolver.outputs + i * convolver.width, scales, LENGTH_EPSILON / dim,
                              sizes.key_dim);
    }
}

static DeltaToken token_at(const Job *job, size_t row, uint32_t head) {
    const DeltaNet *net = job->net;
    size_t key_head = delta_net_key_head(net->sizes, head);
    const float *qkvz = row_at(job->qkvz, row);
    const float *controls = row_at(job->controls, row);

    float step =
        controls[net->sizes.value_head_count + head] + ((const float *)net->step_biases.data)[head];
    float softplus = step > SOFTPLUS_LINEAR ? step : log1pf(expf(step));
    float log_decay = -expf(((const float *)net->log_rates.data)[head]) * softplus;

    return (DeltaToken){
        .query = qkvz + key_head * net->sizes.key_dim,
        .key = qkvz + (net->sizes.key_head_count + key_head) * net->sizes.key_dim,
        .decay = log_decay < EXP_CUTOFF ? 0 : expf(log_decay),
        .strength = 1 / (1 + expf(-controls[head])),
    };
}

static StripKernel *strip_kernel(const Kernels *kernels) {
#ifdef __x86_64__
    if (kernels != &kernels_reference) return strip_advance_avx2;
#elif defined(__aarch64__)
    if (kernels != &kernels_reference) return strip_advance_neon;
#endif
    (void)kernels;
    return strip_advance_reference;
}

/* Turns the tile's values, in convolver->outputs, into what its queries read. */
static void advance_matrix(const Job *job, const Convolver *convolver, Span tile, uint32_t head) {
    DeltaNetSizes sizes = job->net->sizes;
    size_t matrix_bytes = delta_net_matrix_bytes(sizes);
    size_t offset = tile.slot * job->net->state.stride + head * matrix_bytes;

    float *matrix = (float *)job->net->state.data + offset / sizeof *matrix;
    if (tile.first_position == 0) memset(matrix, 0, matrix_bytes);

    DeltaToken tokens[TILE_TOKENS];
    for (size_t i = 0; i < tile.row_count; i++) tokens[i] = token_at(job, tile.first_row + i, head);

    for (size_t first = 0; first < sizes.value_dim; first += DELTA_NET_STRIP) {
        size_t next = first + DELTA_NET_STRIP < sizes.value_dim ? first + DELTA_NET_STRIP : first;
        Strip strip = {
            .state = matrix + first * sizes.key_dim,
            .key_dim = sizes.key_dim,
            .tokens = tokens,
            .token_count = tile.row_count,
            .values = convolver->outputs + first,
            .value_stride = convolver->width,
            .prefetch = matrix + next * sizes.key_dim,
        };
        strip_kernel(job->cpu->host.kernels)(&strip);
    }
}

/* Works in `read`, which unlike the head's place in the output is padded to whole strips. */
static void write_gated(const Job *job, float *read, size_t row, size_t head) {
    const Kernels *kernels = job->cpu->host.kernels;
    const DeltaNet *net = job->net;
    size_t dim = net->sizes.value_dim;
    const float *gates = row_at(job->qkvz, row) + delta_net_channels(net->sizes) + head * dim;

    kernels->rms_norm(read, read, net->out_norm.weight.data, net->out_norm.epsilon, dim);
    for (size_t i = 0; i < dim; i += DELTA_NET_STRIP)
        kernels->swiglu(read + i, gates + i, read + i);

    memcpy(row_at(job->out, row) + head * dim, read, dim * sizeof *read);
}

static void run_value_head(const void *context, uint32_t task, uint32_t thread) {
    const Job *job = context;
    DeltaNetSizes sizes = job->net->sizes;

    /* Threads start on ranges of tasks, and this order gives each its part of a long span. */
    const Span *span = &job->batch->spans[task % job->batch->span_count];
    uint32_t head = task / job->batch->span_count;
    Channels channels = {2 * sizes.key_head_count * sizes.key_dim + head * sizes.value_dim,
                         sizes.value_dim};

    Arena scratch = thread_arena(job->cpu, thread);
    Convolver convolver = convolver_layout(&scratch, sizes);

    for (uint32_t done = 0; done < span->row_count; done += TILE_TOKENS) {
        Span tile = tile_of(span, done);
        convolve(&convolver, job->cpu->host.kernels, job->net, job->qkvz, tile, channels);
        advance_matrix(job, &convolver, tile, head);

        for (size_t i = 0; i < tile.row_count; i++)
            write_gated(job, convolver.outputs + i * convolver.width, tile.first_row + i, head);
    }
}

static void run(Backend *backend, Tensor out, Tensor qkvz, Tensor controls, const DeltaNet *net,
                const Batch *batch) {
    const CpuBackend *cpu = cpu_of(backend);
    Job job = {cpu, net, batch, out, qkvz, controls};

    thread_pool_run(cpu->host.pool, prepare_key_head, &job,
                    batch->span_count * 2 * net->sizes.key_head_count);
    thread_pool_run(cpu->host.pool, run_value_head, &job,
                    batch->span_count * net->sizes.value_head_count);
}

const DeltaNetOps cpu_delta_net_ops = {.run = run};
