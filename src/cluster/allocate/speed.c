#include "cluster/allocate/speed.h"

#include <math.h>

#include "base/os.h"

#define COLUMNS 2048
#define MATRIX_ROWS 2048
#define MATRIX_BYTES ((size_t)MATRIX_ROWS * COLUMNS * sizeof(uint16_t))

#define MATRICES_MAX 32

#define WRITTEN_ROWS 64
#define GPU_WORKSPACE_BYTES (16 * MIB)

/* The best pass counts, as a busy moment says little about the hours to come. */
#define PASSES_MIN 3
#define PROBE_SECONDS 0.1

typedef struct Trial {
    const SpeedProbe *probe;
    uint32_t matrix_count;

    CpuBackend cpu;
    GpuBackend gpu;
    Backend *backend;

    Linear linears[MATRICES_MAX];
    Tensor in;
    Tensor out;

    /* On the host. */
    Arena cached; /* What the CPU must forget between passes. */
    uint16_t *written;
    float *values;
} Trial;

/* On the CPU, `device` is `host`. */
static void trial_layout(Trial *trial, Arena *host, Arena *device) {
    const SpeedProbe *probe = trial->probe;
    ThreadPool *pool = thread_pool_layout(host, probe->thread_count);

    trial->cpu = cpu_backend((Host){pool, probe->thread_count, probe->kernels});
    trial->backend = &trial->cpu.backend;
    if (probe->device) {
        trial->gpu = gpu_backend(probe->device);
        trial->gpu.budget_bytes = GPU_WORKSPACE_BYTES;
        trial->backend = &trial->gpu.backend;
    }

    trial->written = arena_take(host, (size_t)WRITTEN_ROWS * COLUMNS, sizeof *trial->written);
    trial->values = arena_take(host, max_size(COLUMNS, MATRIX_ROWS), sizeof *trial->values);

    const BackendOps *ops = trial->backend->ops;
    MatrixSpec spec = {.dtype = DTYPE_BF16, .rows = MATRIX_ROWS, .columns = COLUMNS};
    for (uint32_t i = 0; i < trial->matrix_count; i++)
        trial->linears[i] = (Linear){.weight = ops->take_matrix(device, spec)};

    trial->in = ops->take_rows(device, 1, COLUMNS);
    trial->out = ops->take_rows(device, 1, MATRIX_ROWS);
    ops->take_workspace(trial->backend, device,
                        &(OpBounds){.rows = 1, .spans = 1, .linear_inputs = COLUMNS});
}

/* Not zeros, which some systems compress. */
static void fill(const Trial *trial) {
    Backend *backend = trial->backend;
    for (size_t i = 0; i < (size_t)WRITTEN_ROWS * COLUMNS; i++)
        trial->written[i] = bf16_from_float((float)(i % 251) / 251);
    for (size_t i = 0; i < COLUMNS; i++) trial->values[i] = 1;

    for (uint32_t i = 0; i < trial->matrix_count; i++)
        for (uint32_t row = 0; row < MATRIX_ROWS; row += WRITTEN_ROWS)
            backend->ops->write_matrix(backend, trial->linears[i].weight, row, WRITTEN_ROWS,
                                       DTYPE_BF16, trial->written);
    backend->ops->write_rows(backend, trial->in, trial->values);
}

/* A real model's weights come from memory, and these few would stay in a large cache. */
static void evict(Arena memory) {
    for (size_t at = 0; at < memory.used; at += ARENA_ALIGN) {
#if defined(__x86_64__)
        __builtin_ia32_clflush(memory.base + at);
#elif defined(__aarch64__)
        __asm__ volatile("dc civac, %0" : : "r"(memory.base + at) : "memory");
#endif
    }
}

static double time_pass(const Trial *trial) {
    Backend *backend = trial->backend;
    evict(trial->cached);
    double start = os_seconds();

    for (uint32_t i = 0; i < trial->matrix_count; i++)
        backend->ops->linear_add(backend, trial->out, trial->in, &trial->linears[i]);

    backend->ops->read_rows(backend, trial->out, trial->values);
    if (backend->ops->finish) backend->ops->finish(backend);
    return os_seconds() - start;
}

static double measure(const Trial *trial) {
    fill(trial);

    double end = os_seconds() + PROBE_SECONDS;
    double best = INFINITY;
    for (uint32_t pass = 0; pass < PASSES_MIN || os_seconds() < end; pass++)
        best = fmin(best, time_pass(trial));

    return (double)(trial->matrix_count * MATRIX_BYTES) / fmax(best, 1e-9);
}

static bool run_on_cpu(Trial *trial, Arena *host, double *speed, Error *err) {
    trial_layout(trial, host, host);
    trial->cached = *host;

    bool is_started = thread_pool_start(trial->cpu.host.pool, err);
    if (is_started) *speed = measure(trial);

    thread_pool_stop(trial->cpu.host.pool);
    return is_started;
}

static bool run_on_gpu(Trial *trial, Arena *host, size_t bytes, double *speed, Error *err) {
    Gpu *gpu = trial->probe->device;
    GpuRegion region = {.chunk_bytes_max = gpu->chunk_bytes_max};
    Arena device = gpu_region_arena(&region, bytes);
    trial_layout(trial, host, &device);

    gpu->ops->set_threads(gpu, trial->probe->thread_count);
    bool is_reserved = gpu->ops->reserve(gpu, &region, err);
    if (is_reserved) *speed = measure(trial);

    gpu->ops->release(&region);
    return is_reserved;
}

bool speed_measure(const SpeedProbe *probe, double *bytes_per_second, Error *err) {
    Trial trial = {probe, .matrix_count = MATRICES_MAX + 1};
    Arena host;
    Arena device;

    do {
        if (--trial.matrix_count == 0)
            return fail_as(err, ERROR_DOES_NOT_FIT,
                           "%s of memory is too little to lend; free some, or raise --memory",
                           size_text(probe->room_bytes).text);

        host = device = (Arena){0};
        trial_layout(&trial, &host, probe->device ? &device : &host);
    } while (host.used + device.used > probe->room_bytes);

    if (!arena_reserve(&host, host.used, err)) return false;

    bool is_measured = probe->device ? run_on_gpu(&trial, &host, device.used, bytes_per_second, err)
                                     : run_on_cpu(&trial, &host, bytes_per_second, err);
    arena_release(&host);
    return is_measured;
}
