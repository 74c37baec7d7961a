#include "server/metrics/families.h"

#include "server/metrics/usage.h"

typedef enum Figure {
    RUNNING,
    WAITING,
    POOL_SHARE,
    POOL_TOKENS,
    POOL_TOKENS_USED,
    PROMPT_TOKENS,
    CACHED_TOKENS,
    GENERATED_TOKENS,
    PAUSES,
    LOSSES,
    DRAFTED_TOKENS,
    ACCEPTED_TOKENS,
} Figure;

static const ServedModel *model_at(const Queue *queue, uint32_t model) {
    return queue->catalog->offers[model].model;
}

static void read_figure(const Queue *queue, uint32_t model, int which, Reading *out) {
    EngineStats stats = engine_stats(model_at(queue, model)->engine);
    EngineSizes sizes = queue->service->plan->models[model].whole.sizes;
    double pool = max_u32(sizes.kv_tokens, stats.kv_tokens_used); /* It may have borrowed. */

    const double figures[] = {
        [RUNNING] = stats.running,
        [WAITING] = stats.waiting + usage_held_back(queue, model),
        [POOL_SHARE] = stats.kv_tokens_used / pool,
        [POOL_TOKENS] = sizes.kv_tokens,
        [POOL_TOKENS_USED] = stats.kv_tokens_used,
        [PROMPT_TOKENS] = (double)stats.prompt_tokens,
        [CACHED_TOKENS] = (double)stats.cached_tokens,
        [GENERATED_TOKENS] = (double)stats.generated_tokens,
        [PAUSES] = (double)stats.pauses,
        [LOSSES] = (double)stats.losses,
        [DRAFTED_TOKENS] = (double)stats.drafted_tokens,
        [ACCEPTED_TOKENS] = (double)stats.accepted_tokens,
    };
    *out = (Reading){.count = 1, .values = {figures[which]}};
}

static void read_endings(const Queue *queue, uint32_t model, int which, Reading *out) {
    (void)which;
    const _Atomic uint64_t *finished = engine_timings(model_at(queue, model)->engine)->finished;

    *out = (Reading){
        .count = 3,
        .label = "finished_reason",
        .label_values = {"stop", "length", "abort"},
        .values = {(double)(finished[FINISH_END_TOKEN] + finished[FINISH_STOP_STRING]),
                   (double)finished[FINISH_LENGTH], (double)finished[FINISH_CANCELLED]},
    };
}

static void read_histogram(const Queue *queue, uint32_t model, int which, Reading *out) {
    const Histogram *histogram = &engine_timings(model_at(queue, model)->engine)->histograms[which];
    const double *bounds = measure_bounds((Measure)which);
    *out = (Reading){.sum = histogram->sum};

    do out->values[out->count] = (double)histogram->counts[out->count];
    while (bounds[out->count++] > 0);
}

static void read_kind(const Queue *queue, uint32_t model, int which, Reading *out) {
    (void)which;
    const ServedModel *served = model_at(queue, model);
    const char *kind = engine_embedding_dims(served->engine) > 0    ? "embedding"
                       : served->chat_template && served->tokenizer ? "chat"
                                                                    : "completion";
    *out = (Reading){.count = 1, .label = "kind", .label_values = {kind}, .values = {1}};
}

static void read_available(const Queue *queue, uint32_t model, int which, Reading *out) {
    (void)which;
    Error reason;
    bool is_available = engine_check_available(model_at(queue, model)->engine, &reason);
    *out = (Reading){.count = 1, .values = {is_available}};
}

static void read_limit(const Queue *queue, uint32_t device, int which, Reading *out) {
    (void)which;
    size_t limit = queue->service->plan->devices[device].device.limit_bytes;
    *out = (Reading){.count = limit != LIMIT_UNKNOWN, .values = {(double)limit}};
}

static void read_parts(const Queue *queue, uint32_t device, int in_use, Reading *out) {
    const Demand *planned = &queue->service->plan->devices[device].demand;
    *out = (Reading){.count = PART_COUNT, .label = "part"};

    for (Part part = 0; part < PART_COUNT; part++) {
        out->label_values[part] = part_key(part);
        out->values[part] =
            (double)(in_use ? usage_device_bytes(queue, device, part) : planned->bytes[part]);
    }
}

static void read_resident(const Queue *queue, uint32_t subject, int which, Reading *out) {
    (void)queue, (void)subject, (void)which;
    size_t bytes = usage_resident_bytes();
    *out = (Reading){.count = bytes > 0, .values = {(double)bytes}};
}

#define GAUGE(name, figure, help)                                                                  \
    { name, "gauge", help, read_figure, SCOPE_MODEL, figure }
#define COUNTER(name, figure, help)                                                                \
    { name, "counter", help, read_figure, SCOPE_MODEL, figure }
#define HISTOGRAM(name, measure, help)                                                             \
    { name, "histogram", help, read_histogram, SCOPE_MODEL, measure }

const Family metric_families[] = {
    GAUGE("vllm:num_requests_running", RUNNING, "Requests in the batch."),
    GAUGE("vllm:num_requests_waiting", WAITING, "Requests that wait for a place in the batch."),
    GAUGE("vllm:kv_cache_usage_perc", POOL_SHARE, "The share of the KV pool in use, from 0 to 1."),
    GAUGE("vllm:gpu_cache_usage_perc", POOL_SHARE, "The older name of vllm:kv_cache_usage_perc."),

    COUNTER("vllm:prompt_tokens_total", PROMPT_TOKENS, "Prompt tokens, cached ones included."),
    COUNTER("vllm:generation_tokens_total", GENERATED_TOKENS, "Tokens generated."),
    COUNTER("vllm:prefix_cache_queries_total", PROMPT_TOKENS, "Tokens sought in the prefix cache."),
    COUNTER("vllm:prefix_cache_hits_total", CACHED_TOKENS, "Tokens found in the prefix cache."),
    COUNTER("vllm:num_preemptions_total", PAUSES, "Times that a request was paused for room."),
    COUNTER("vllm:spec_decode_num_draft_tokens_total", DRAFTED_TOKENS, "Tokens guessed ahead."),
    COUNTER("vllm:spec_decode_num_accepted_tokens_total", ACCEPTED_TOKENS, "Right guesses."),
    {"vllm:request_success_total", "counter", "Requests that ended.", read_endings, SCOPE_MODEL, 0},

    HISTOGRAM("vllm:time_to_first_token_seconds", MEASURE_FIRST_TOKEN,
              "From arrival to the first token."),
    HISTOGRAM("vllm:inter_token_latency_seconds", MEASURE_BETWEEN_TOKENS,
              "From one output to the next."),
    HISTOGRAM("vllm:request_time_per_output_token_seconds", MEASURE_PER_TOKEN,
              "A request's mean time for each token after its first."),
    HISTOGRAM("vllm:e2e_request_latency_seconds", MEASURE_WHOLE, "From arrival to the last token."),
    HISTOGRAM("vllm:request_queue_time_seconds", MEASURE_QUEUE, "From arrival to the first step."),
    HISTOGRAM("vllm:request_prefill_time_seconds", MEASURE_PREFILL,
              "From the first step to the first token."),
    HISTOGRAM("vllm:request_decode_time_seconds", MEASURE_DECODE,
              "From the first token to the last."),
    HISTOGRAM("vllm:request_prompt_tokens", MEASURE_PROMPT_TOKENS, "A request's prompt tokens."),
    HISTOGRAM("vllm:request_generation_tokens", MEASURE_GENERATED_TOKENS,
              "A request's generated tokens."),

    {"snug:model_info", "gauge", "What a model can do.", read_kind, SCOPE_MODEL, 0},
    {"snug:model_available", "gauge", "Whether it takes requests.", read_available, SCOPE_MODEL, 0},
    COUNTER("snug:pipeline_losses_total", LOSSES,
            "Times that a lost stage made requests run again."),
    GAUGE("snug:kv_pool_tokens", POOL_TOKENS, "The KV pool that is the model's own."),
    GAUGE("snug:kv_used_tokens", POOL_TOKENS_USED, "What running requests hold, borrowed or not."),
    {"snug:device_limit_bytes", "gauge", "The most that a plan may take.", read_limit, SCOPE_DEVICE,
     0},
    {"snug:device_planned_bytes", "gauge", "What the plan takes.", read_parts, SCOPE_DEVICE, false},
    {"snug:device_used_bytes", "gauge", "What is in use of that.", read_parts, SCOPE_DEVICE, true},
    {"process_resident_memory_bytes", "gauge", "Resident memory.", read_resident, SCOPE_PROCESS, 0},
    {0},
};
