/* Loads the model in argv[1], runs a mixed load through the engine, and prints how many times the
 * process asked for memory, in any thread or library, while loading and while stepping. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "engine/output.h"
#include "plan/instance.h"
#include "plan/procfs.h"

#define REQUEST_COUNT 24

static _Atomic size_t allocations;

#if defined(__GLIBC__) && !defined(SNUG_SANITIZED)
/* The program's own definitions take the place of the C library's, for every library too. */
void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t nmemb, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *ptr, size_t size) __asm__("__libc_realloc");
void *real_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

void *malloc(size_t size) {
    allocations++;
    return real_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    allocations++;
    return real_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    allocations++;
    return real_realloc(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    allocations++;
    return real_memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size) {
    *memptr = aligned_alloc(alignment, size);
    return *memptr == NULL;
}
#endif

static Request *submit(const ServedModel *model, Arena *memory, uint32_t number) {
    static const TokenScore bias = {5, 2};
    const Text stop = text_of("never said");

    uint32_t prompt[150];
    for (uint32_t i = 0; i < COUNT(prompt); i++)
        prompt[i] = (uint32_t)(hash_mix(i < 64 ? i : i * number) % model->vocab_size);

    RequestSpec spec = {
        .prompt = {prompt, 10 + number * 37 % 140},
        .max_tokens = 100,
        .sampling = {.temperature = (float)(number % 2),
                     .top_k = 40,
                     .top_p = 0.9F,
                     .min_p = 0.01F,
                     .repetition_penalty = 1.1F,
                     .seed = number,
                     .biases = &bias,
                     .bias_count = 1},
        .stop_strings = &stop,
        .stop_string_count = 1,
        .ignore_eos = true,
        .logprobs = true,
        .prompt_logprobs = number % 3 == 0,
        .top_logprobs = 5,
    };

    Request *request = request_layout(memory, &spec);
    engine_submit(model->engine, request, (Listener){0});
    return request;
}

/* Returns the tokens read back. */
static size_t run_load(const Instance *instance) {
    const ServedModel *model = &instance->models[0];
    Arena memory = instance->request_memory.requests;

    Request *requests[REQUEST_COUNT];
    for (uint32_t i = 0; i < REQUEST_COUNT; i++) requests[i] = submit(model, &memory, i);

    for (uint32_t steps = 0; engine_step(model->engine); steps++)
        if (steps == 20) engine_cancel(model->engine, requests[0]);

    size_t tokens = 0;
    for (uint32_t i = 0; i < REQUEST_COUNT; i++) {
        OutputReader reader;
        OutputEvent event;
        output_open(&reader, requests[i], model->tokenizer, false);
        while (output_next(&reader, &event) == OUTPUT_TOKEN) tokens++;
    }
    return tokens;
}

static size_t mapped_bytes(void) {
    size_t bytes = 0;
    CHECK(procfs_field("/proc/self", "status", "VmSize:", &bytes));
    return bytes;
}

static void report(const Instance *instance) {
    size_t mapped = mapped_bytes();
    size_t loading = allocations;
    size_t tokens = run_load(instance);
    size_t stepping = allocations - loading;
    size_t newly_mapped = mapped_bytes() - mapped;
    EngineStats stats = engine_stats(instance->models[0].engine);

    printf("{\"loading\": %zu, \"stepping\": %zu, \"newly_mapped\": %zu, \"tokens\": %zu, "
           "\"pauses\": %zu, \"cached_tokens\": %zu}\n",
           loading, stepping, newly_mapped, tokens, (size_t)stats.pauses,
           (size_t)stats.cached_tokens);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    static Subject subject;
    static Plan plan;
    static Instance instance;
    PlanFlags flags = {.each.sizes = {.max_model_len = 256,
                                      .kv_tokens = 512,
                                      .max_num_seqs = 8,
                                      .max_num_batched_tokens = 48},
                       .threads = 2};
    Error err;

    if (!subject_open(&subject, argv[1], &err) ||
        !plan_make(&plan, &subject, 1, &flags, supply_query(""), &err) ||
        !instance_open(&instance, &plan, &(InstanceOptions){0}, &err)) {
        log_error("%s", err.message);
        return 1;
    }

    report(&instance);
    instance_close(&instance);
    subject_close(&subject);
    return 0;
}
