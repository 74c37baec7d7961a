/* Speed through the whole engine, scheduler and sampler included, on prompts of random tokens. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/json_writer.h"
#include "base/os.h"
#include "cli/commands.h"
#include "cli/loaded.h"

/* The many-stream test, as llama-batched-bench is usually run. */
#define STREAM_PROMPT_TOKENS 32
#define STREAM_OUTPUT_TOKENS 32

typedef struct Test {
    const char *name;
    uint32_t streams;
    uint32_t prompt_tokens; /* Beyond the depth. Timed only when there is no output. */
    uint32_t output_tokens;
    double speeds[BENCH_REPEATS_MAX]; /* Tokens a second, slowest first. */
} Test;

typedef struct Bench {
    const Options *options;
    Test tests[3];
    size_t test_count;

    const Instance *instance;
    uint64_t draws;
} Bench;

static void add_test(Bench *bench, const char *name, uint32_t streams, uint32_t prompt_tokens,
                     uint32_t output_tokens) {
    bench->tests[bench->test_count++] = (Test){name, streams, prompt_tokens, output_tokens, {0}};
}

/* A stream that starts early runs on while the others' prompts are read, a token for each chunk. */
static size_t answer_room(const Test *test) {
    size_t chunks = (size_t)(test->streams - 1) * divide_up(test->prompt_tokens, CHUNK_ROWS_MIN);
    return 1 + test->output_tokens + chunks;
}

static size_t test_context(const Bench *bench, const Test *test) {
    return (size_t)bench->options->depth + test->prompt_tokens + answer_room(test);
}

static uint32_t random_token(Bench *bench) {
    return (uint32_t)(hash_mix(bench->draws++) % bench->instance->models[0].vocab_size);
}

static Request *submit(Bench *bench, Arena *memory, const uint32_t *prompt, uint32_t count,
                       size_t max_tokens) {
    RequestSpec spec = {
        .prompt = {prompt, count},
        .max_tokens = (uint32_t)max_tokens,
        .sampling = SAMPLING_PLAIN,
        .ignore_eos = true,
    };
    spec.sampling.temperature = 0;

    Request *request = request_layout(memory, &spec);
    engine_submit(bench->instance->models[0].engine, request, (Listener){0});
    return request;
}

static void run_until_idle(Engine *engine) {
    while (engine_step(engine)) continue;
}

/* The depth is one shared prefix, put in the cache beforehand. The rest is new every time. */
static double measure(Bench *bench, const Test *test) {
    Engine *engine = bench->instance->models[0].engine;
    Arena workspace = bench->instance->request_memory.workspace;
    Arena memory = bench->instance->request_memory.requests;

    uint32_t depth = bench->options->depth;
    uint32_t length = depth + test->prompt_tokens;
    uint32_t *prompt = arena_take(&workspace, length, sizeof *prompt);
    Request **requests = arena_take(&workspace, test->streams, sizeof(Request *));

    for (uint32_t i = 0; i < depth; i++) prompt[i] = i % bench->instance->models[0].vocab_size;
    if (depth > 0) submit(bench, &memory, prompt, depth, 0);
    run_until_idle(engine);

    double start = os_seconds();
    for (uint32_t stream = 0; stream < test->streams; stream++) {
        for (uint32_t i = depth; i < length; i++) prompt[i] = random_token(bench);
        requests[stream] = submit(bench, &memory, prompt, length, answer_room(test));
    }

    while (request_progress(requests[test->streams - 1]).generated == 0) engine_step(engine);
    if (test->output_tokens == 0)
        return (length - request_cached_tokens(requests[0])) / (os_seconds() - start);

    uint64_t generated = engine_stats(engine).generated_tokens;
    start = os_seconds();
    for (uint32_t step = 0; step < test->output_tokens; step++) engine_step(engine);
    double speed =
        (double)(engine_stats(engine).generated_tokens - generated) / (os_seconds() - start);

    for (uint32_t stream = 0; stream < test->streams; stream++)
        engine_cancel(engine, requests[stream]);
    run_until_idle(engine);
    return speed;
}

static int compare_speeds(const void *a, const void *b) {
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

static double median_speed(const Bench *bench, const Test *test) {
    uint32_t repeats = bench->options->repeats;
    return (test->speeds[(repeats - 1) / 2] + test->speeds[repeats / 2]) / 2;
}

static void print_row(const Bench *bench, const Test *test) {
    uint32_t tokens = test->output_tokens ? test->output_tokens : test->prompt_tokens;

    printf("%-8s %4u x %-6u %9.1f tokens/s  (%.1f to %.1f)\n", test->name, test->streams, tokens,
           median_speed(bench, test), test->speeds[0], test->speeds[bench->options->repeats - 1]);
    fflush(stdout);
}

static void print_json(const Bench *bench, const Plan *plan) {
    const Arena *workspace = &bench->instance->request_memory.workspace;
    Buffer out = buffer_over((char *)workspace->base, workspace->size);
    JsonWriter json = {.out = &out};

    json_begin_object(&json, NULL);
    json_put_string(&json, "model", plan->models[0].subject->name);
    json_put_string(&json, "kernels", plan->models[0].whole.kernels->name);
    json_put_size(&json, "threads", plan->models[0].whole.thread_count);
    json_put_size(&json, "depth", bench->options->depth);

    for (const Test *test = bench->tests; test < bench->tests + bench->test_count; test++) {
        json_begin_object(&json, test->name);
        json_put_size(&json, "streams", test->streams);
        json_put_size(&json, "prompt_tokens", test->prompt_tokens);
        json_put_size(&json, "output_tokens", test->output_tokens);
        json_put_float(&json, "tokens_per_second", (float)median_speed(bench, test));

        json_begin_array(&json, "runs");
        for (uint32_t i = 0; i < bench->options->repeats; i++)
            json_put_float(&json, NULL, (float)test->speeds[i]);
        json_end_array(&json);
        json_end_object(&json);
    }

    json_end_object(&json);
    puts(out.data);
}

static bool run_tests(void *context, const Instance *instance, const Plan *plan, Error *err) {
    (void)err;
    Bench *bench = context;
    bench->instance = instance;

    const Options *options = bench->options;
    log_info("%u threads, %s kernels, the median of %u runs", plan->models[0].whole.thread_count,
             plan->models[0].whole.kernels->name, options->repeats);

    for (Test *test = bench->tests; test < bench->tests + bench->test_count; test++) {
        for (uint32_t i = 0; i < options->repeats; i++) {
            log_info("measuring %s, run %u of %u", test->name, i + 1, options->repeats);
            test->speeds[i] = measure(bench, test);
        }

        qsort(test->speeds, options->repeats, sizeof *test->speeds, compare_speeds);
        if (!options->json) print_row(bench, test);
    }
    if (options->json) print_json(bench, plan);
    return true;
}

static bool require_size(uint32_t *size, size_t needed, const char *flag, Error *err) {
    if (needed > CONTEXT_MAX)
        return fail_as(err, ERROR_USAGE,
                       "the tests are too large; ask for fewer tokens or streams");
    if (*size == 0) *size = (uint32_t)needed;

    return *size >= needed ||
           fail_as(err, ERROR_USAGE, "the tests need %s %zu or more; raise it, or leave it out",
                   flag, needed);
}

/* Sizes that were left out are just what the tests need. */
static bool size_for_tests(const Bench *bench, EngineSizes *sizes, Error *err) {
    size_t context = 0;
    size_t pool = sizes->max_model_len;
    size_t streams = 0;

    for (const Test *test = bench->tests; test < bench->tests + bench->test_count; test++) {
        size_t own_tokens =
            test_context(bench, test) - bench->options->depth + (size_t)3 * KV_PAGE_TOKENS;

        context = max_size(context, test_context(bench, test));
        pool = max_size(pool, bench->options->depth + own_tokens * test->streams);
        streams = max_size(streams, test->streams);
    }

    if (context == 0) return fail_as(err, ERROR_USAGE, "every test is skipped; leave one in");
    if (!sizes->max_num_batched_tokens)
        sizes->max_num_batched_tokens = max_u32(512, 2 * (uint32_t)streams);

    return require_size(&sizes->max_model_len, context, "--max-model-len", err) &&
           require_size(&sizes->kv_tokens, pool, "--max-total-tokens", err) &&
           require_size(&sizes->max_num_seqs, streams, "--max-num-seqs", err) &&
           require_size(&sizes->max_num_batched_tokens, streams, "--max-num-batched-tokens", err);
}

bool command_bench(const Options *options, Error *err) {
    Bench bench = {.options = options};

    if (options->prompt_tokens) add_test(&bench, "prefill", 1, options->prompt_tokens, 0);
    if (options->output_tokens) add_test(&bench, "decode", 1, 1, options->output_tokens);
    if (options->streams)
        add_test(&bench, "batch", options->streams, STREAM_PROMPT_TOKENS, STREAM_OUTPUT_TOKENS);

    Options sized = *options;
    return size_for_tests(&bench, &sized.plan.each.sizes, err) &&
           loaded_run(&sized, run_tests, &bench, err);
}
