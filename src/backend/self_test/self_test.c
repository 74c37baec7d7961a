#include "backend/self_test/self_test.h"

#include <math.h>

#include "backend/cpu/cpu.h"
#include "backend/self_test/rig.h"

#define MEMORY_BYTES (48 * MIB)
#define BUDGET_BYTES (24 * MIB)
#define BUFFER_BYTES (4 * MIB)

/* Kernels round activations to 8 or 16 bits, and some sum in F16. That comes to about 0.01. */
#define TOLERANCE 0.03

typedef struct Bench {
    Gpu *gpu;
    GpuRegion region;
    Arena host;

    Arena memory; /* The reference's. */
    Arena staging;
    Arena expected;
    Arena actual;
} Bench;

static Rig run_on(const Bench *bench, Backend *backend, const Case *own, Rig rig) {
    rig.backend = backend;
    rig.ops = backend->ops;
    rig.staging = bench->staging;

    /* Mesa's software device compiles attention for a real latent's size for minutes. */
    rig.wants_small_heads = strstr(bench->gpu->description, "llvmpipe") != NULL;

    own->run(&rig, own);
    return rig;
}

static Rig run_reference(const Bench *bench, const Case *own) {
    Arena memory = bench->memory;
    CpuBackend cpu = cpu_backend((Host){thread_pool_layout(&memory, 1), 1, &kernels_reference});

    return run_on(bench, &cpu.backend, own,
                  (Rig){.is_reference = true, .memory = memory, .results = bench->expected});
}

static Rig run_device(Bench *bench, const Case *own) {
    GpuBackend stage = gpu_backend(bench->gpu);
    stage.budget_bytes = own->budget_bytes ? own->budget_bytes : BUDGET_BYTES;
    bench->gpu->ops->clear(&bench->region);

    Arena memory = gpu_region_arena(&bench->region, MEMORY_BYTES);
    return run_on(bench, &stage.backend, own, (Rig){.memory = memory, .results = bench->actual});
}

/* NaN if either has one. */
static double worst_error(const Rig *expected, const Rig *actual) {
    CHECK(expected->results.used == actual->results.used && expected->results.used > 0);
    const float *wanted = (const float *)expected->results.base;
    const float *got = (const float *)actual->results.base;
    double worst = 0;

    for (size_t at = 0; at < expected->results.used / sizeof *wanted;) {
        double squares = 0;
        double differences = 0;

        for (size_t end = at + expected->result_columns; at < end; at++) {
            squares += (double)wanted[at] * wanted[at];
            differences += ((double)got[at] - wanted[at]) * ((double)got[at] - wanted[at]);
        }

        double error = sqrt(differences / squares);
        if (isnan(error)) return error;
        worst = fmax(worst, error);
    }
    return worst;
}

static OpResult run_case(Bench *bench, const Case *own) {
    Gpu *gpu = bench->gpu;
    OpResult result = {own->name, VERDICT_LACKING,
                       .tolerance = own->tolerance > 0 ? own->tolerance : TOLERANCE};

    gpu->ops->begin(gpu, GPU_DRY_RUNS);
    run_device(bench, own);
    if (!gpu->ops->end(gpu, &result.lack)) return result;

    Rig expected = run_reference(bench, own);
    Rig actual = run_device(bench, own);
    result.error = worst_error(&expected, &actual);
    result.verdict = result.error <= result.tolerance ? VERDICT_AGREES : VERDICT_DIFFERS;
    return result;
}

static void run_cases(Bench *bench, OpListener listener) {
    static const Case *const tables[] = {product_cases, mixer_cases};

    bench->memory = arena_take_arena(&bench->host, MEMORY_BYTES);
    bench->staging = arena_take_arena(&bench->host, BUFFER_BYTES);
    bench->expected = arena_take_arena(&bench->host, BUFFER_BYTES);
    bench->actual = arena_take_arena(&bench->host, BUFFER_BYTES);

    for (size_t i = 0; i < COUNT(tables); i++) {
        for (const Case *own = tables[i]; own->name; own++) {
            OpResult result = run_case(bench, own);
            listener.take(listener.context, &result);
        }
    }
}

bool self_test_run(Gpu *gpu, OpListener listener, Error *err) {
    Bench bench = {gpu, .region = {SIZE_MAX, 1, {{0, MEMORY_BYTES, NULL}}}};
    bool is_ready = arena_reserve(&bench.host, MEMORY_BYTES + 3 * BUFFER_BYTES, err) &&
                    gpu->ops->reserve(gpu, &bench.region, err);

    if (is_ready) run_cases(&bench, listener);
    gpu->ops->release(&bench.region);
    arena_release(&bench.host);
    return is_ready;
}
