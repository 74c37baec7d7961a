#include "plan/flags.h"

#include <stdio.h>

static const char *const size_flags[SIZE_COUNT] = {
    [SIZE_CONTEXT] = "--max-model-len",
    [SIZE_POOL] = "--max-total-tokens",
    [SIZE_SEQS] = "--max-num-seqs",
    [SIZE_BATCHED_TOKENS] = "--max-num-batched-tokens",
};

static uint32_t *size_in(EngineSizes *sizes, ModelSize size) {
    switch (size) {
    case SIZE_CONTEXT: return &sizes->max_model_len;
    case SIZE_POOL: return &sizes->kv_tokens;
    case SIZE_SEQS: return &sizes->max_num_seqs;
    default: return &sizes->max_num_batched_tokens;
    }
}

static uint32_t size_of(EngineSizes sizes, ModelSize size) {
    return *size_in(&sizes, size);
}

ModelFlags flags_of_model(const PlanFlags *flags, uint32_t model) {
    const ModelFlags *each = &flags->each;
    ModelFlags result = flags->own[model];

    for (ModelSize size = 0; size < SIZE_COUNT; size++)
        if (size_of(each->sizes, size)) *size_in(&result.sizes, size) = size_of(each->sizes, size);

    result.sizes.forgets_prefixes |= each->sizes.forgets_prefixes;
    result.sizes.speculates |= each->sizes.speculates;
    result.cache_is_fp8 |= each->cache_is_fp8;
    if (each->quantization) result.quantization = each->quantization;
    return result;
}

bool flags_give(const PlanFlags *flags, ModelSize size) {
    for (uint32_t model = 0; model < MODELS_MAX; model++)
        if (size_of(flags_of_model(flags, model).sizes, size)) return true;
    return false;
}

void flags_release(PlanFlags *flags, ModelSize size) {
    *size_in(&flags->each.sizes, size) = 0;
    for (uint32_t model = 0; model < MODELS_MAX; model++)
        *size_in(&flags->own[model].sizes, size) = 0;
}

static bool has_fp8_cache(const PlanFlags *flags) {
    for (uint32_t model = 0; model < MODELS_MAX; model++)
        if (flags_of_model(flags, model).cache_is_fp8) return true;
    return false;
}

static void write_word(WordSink sink, const char *flag, const char *value) {
    if (!value) return;

    sink.take(sink.context, flag);
    sink.take(sink.context, value);
}

static void write_number(WordSink sink, const char *flag, size_t value, const char *unit) {
    char word[32];
    snprintf(word, sizeof word, "%zu%s", value, unit);
    if (value > 0) write_word(sink, flag, word);
}

static void write_memory(WordSink sink, size_t bytes) {
    if (bytes % GIB == 0)
        write_number(sink, "--memory", bytes / GIB, "GiB");
    else if (bytes % MIB == 0)
        write_number(sink, "--memory", bytes / MIB, "MiB");
    else if (bytes % 1000000 == 0)
        write_number(sink, "--memory", bytes / 1000000, "MB");
    else
        write_number(sink, "--memory", bytes, "B");
}

static void write_auto(WordSink sink, const char *flag, bool was_given, bool is_given) {
    if (was_given && !is_given) write_word(sink, flag, "auto");
}

/* The file, and words that take back what it gives and `flags` do not. */
static void write_config(const PlanFlags *flags, WordSink sink) {
    const PlanFlags *saved = &flags->config->flags;
    write_word(sink, "--config", flags->config->path);

    for (ModelSize size = 0; size < SIZE_COUNT; size++)
        write_auto(sink, size_flags[size], flags_give(saved, size), flags_give(flags, size));

    write_auto(sink, "--kv-cache-dtype", has_fp8_cache(saved), has_fp8_cache(flags));
    write_auto(sink, "--memory", saved->memory || saved->memory_fraction > 0, flags->memory);
    write_auto(sink, "--threads", saved->threads, flags->threads);
    write_auto(sink, "--tp", saved->tensor_parallel, flags->tensor_parallel);
    write_auto(sink, "--pp", saved->pipeline_parallel, flags->pipeline_parallel);
}

void flags_write(const PlanFlags *flags, WordSink sink) {
    const ModelFlags *each = &flags->each;
    if (flags->config) write_config(flags, sink);

    for (uint32_t i = 0; i < flags->on.spec_count; i++) {
        char storage[256];
        Buffer spec = buffer_over(storage, sizeof storage);
        machine_spec_write(&flags->on.specs[i], &spec);
        write_word(sink, "--on", spec.data);
    }

    write_memory(sink, flags->memory);
    for (ModelSize size = 0; size < SIZE_COUNT; size++)
        write_number(sink, size_flags[size], size_of(each->sizes, size), "");
    write_number(sink, "--threads", flags->threads, "");
    write_word(sink, "--kv-cache-dtype", each->cache_is_fp8 ? "fp8" : NULL);
    write_word(sink, "--quantization", each->quantization);
    write_word(sink, "--speculative", each->sizes.speculates ? "ngram" : NULL);
    if (each->sizes.forgets_prefixes) sink.take(sink.context, "--no-enable-prefix-caching");
    write_number(sink, "--tp", flags->tensor_parallel, "");
    write_number(sink, "--pp", flags->pipeline_parallel, "");
}
