#include "plan/flags.h"

#include <stdio.h>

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

void flags_write(const PlanFlags *flags, WordSink sink) {
    for (uint32_t i = 0; i < flags->on.spec_count; i++) {
        char storage[256];
        Buffer spec = buffer_over(storage, sizeof storage);
        machine_spec_write(&flags->on.specs[i], &spec);
        write_word(sink, "--on", spec.data);
    }

    write_memory(sink, flags->memory);
    write_number(sink, "--max-model-len", flags->sizes.max_model_len, "");
    write_number(sink, "--max-total-tokens", flags->sizes.kv_tokens, "");
    write_number(sink, "--max-num-seqs", flags->sizes.max_num_seqs, "");
    write_number(sink, "--max-num-batched-tokens", flags->sizes.max_num_batched_tokens, "");
    write_number(sink, "--threads", flags->threads, "");
    write_word(sink, "--kv-cache-dtype", flags->cache_is_fp8 ? "fp8" : NULL);
    write_word(sink, "--quantization", flags->quantization);
    write_number(sink, "--tp", flags->tensor_parallel, "");
    write_number(sink, "--pp", flags->pipeline_parallel, "");
}
