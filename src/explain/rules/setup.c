#include "explain/rules/setup.h"

#include <stdlib.h>
#include <strings.h>

#include "model/shape.h"

#define RANKS_MAX 1024
#define BYTES_MAX 1e15

// clang-format off
static const struct {
    const char *vllm;
    const char *sglang;
    const char *spellings;
    double most;
} knobs[KNOB_COUNT] = {
    [KNOB_TENSOR_PARALLEL] = {"tensor-parallel-size", "tp",
        "tensor-parallel-size tensor-parallel tp tp-size", RANKS_MAX},
    [KNOB_PIPELINE_PARALLEL] = {"pipeline-parallel-size", "pp-size",
        "pipeline-parallel-size pipeline-parallel pp pp-size", RANKS_MAX},
    [KNOB_FRACTION] = {"gpu-memory-utilization", "mem-fraction-static",
        "gpu-memory-utilization gpu-memory-util device-memory-utilization mem-fraction-static "
        "mem-fraction mem-frac", 1},
    [KNOB_CONTEXT] = {"max-model-len", "context-length",
        "max-model-len max-model-length context-length max-sequence-length max-seq-len", CONTEXT_MAX},
    [KNOB_SEQUENCES] = {"max-num-seqs", "max-running-requests",
        "max-num-seqs max-running-requests max-batch-size", CONTEXT_MAX},
    [KNOB_STEP_TOKENS] = {"max-num-batched-tokens", "chunked-prefill-size",
        "max-num-batched-tokens chunked-prefill-size max-num-tokens-per-batch", CONTEXT_MAX},
};

static const struct {
    const char *spellings;
    bool may_save;
} unmodelled_flags[] = {
    {"data-parallel-size dp dp-size enable-dp-attention decode-context-parallel-size dcp", true},
    {"num-gpu-blocks-override hf-overrides json-model-override-args torchao-config config", true},
    {"speculative-config speculative-model speculative-algorithm speculative-algo", false},
    {"enable-lora lora-paths enable-torch-compile", false},
};
// clang-format on

const char *knob_name(LaunchEngine engine, Knob knob) {
    return engine == LAUNCH_SGLANG ? knobs[knob].sglang : knobs[knob].vllm;
}

const LaunchFlag *knob_flag(const Launch *launch, Knob knob) {
    return launch_flag(launch, knobs[knob].spellings);
}

static const char *value_of(const Launch *launch, const char *spellings) {
    const LaunchFlag *flag = launch_flag(launch, spellings);
    return flag && flag->value ? flag->value : "";
}

static bool is_on(const Launch *launch, const char *spellings) {
    return launch_flag(launch, spellings) && strcasecmp(value_of(launch, spellings), "false") != 0;
}

static bool is_automatic(const char *value) {
    return strcmp(value, "-1") == 0 || strcasecmp(value, "auto") == 0;
}

/* vLLM's suffixes: lower case is decimal, and upper case binary. 0 for anything else. */
static double unit_of(const char *suffix) {
    static const char letters[] = "kmgKMG";
    static const double units[] = {1e3, 1e6, 1e9, KIB, MIB, GIB};
    if (!*suffix) return 1;

    const char *letter = strchr(letters, *suffix);
    return letter && !suffix[1] ? units[letter - letters] : 0;
}

static bool read_number(const LaunchFlag *flag, double least, double most, double *out,
                        Error *err) {
    if (!flag) return true;

    const char *value = flag->value ? flag->value : "";
    if (is_automatic(value) || strcmp(value, "None") == 0) return true;

    if (strchr(value, '$'))
        return fail_as(err, ERROR_USAGE,
                       "--%s is '%.60s', which the input gives no value; write the number in its "
                       "place",
                       flag->name, value);

    char *end = NULL;
    double number = strtod(value, &end);
    *out = number * unit_of(end);
    if (end != value && unit_of(end) > 0 && *out >= least && *out <= most) return true;

    return fail_as(err, ERROR_USAGE, "--%s is '%.60s'; give a number from %g to %.0f", flag->name,
                   value, least, most);
}

static bool read_numbers(const Launch *launch, Setup *setup, Error *err) {
    for (Knob knob = 0; knob < KNOB_COUNT; knob++)
        if (!read_number(knob_flag(launch, knob), knob == KNOB_FRACTION ? 0.001 : 1,
                         knobs[knob].most, &setup->knobs[knob], err))
            return false;

    const struct {
        const char *spellings;
        double *out;
    } others[] = {
        {"max-cudagraph-capture-size cuda-graph-max-bs cuda-graph-max-bs-decode",
         &setup->graph_batch},
        {"kv-cache-memory-bytes kv-cache-memory", &setup->pool_bytes},
        {"max-total-tokens", &setup->pool_tokens},
        {"cpu-offload-gb", &setup->offloaded_bytes},
    };
    for (size_t i = 0; i < COUNT(others); i++)
        if (!read_number(launch_flag(launch, others[i].spellings), 0, BYTES_MAX, others[i].out,
                         err))
            return false;

    setup->offloaded_bytes *= (double)GIB;
    return true;
}

static void find_unmodelled(const Launch *launch, Setup *setup) {
    const char *method = value_of(launch, "quantization q");
    if (strcmp(method, "bitsandbytes") == 0 || strcmp(method, "experts_int8") == 0) {
        setup->unmodelled = "quantization";
        setup->unmodelled_may_save = true;
    } else if (strcmp(value_of(launch, "load-format"), "bitsandbytes") == 0) {
        setup->unmodelled = "load-format";
        setup->unmodelled_may_save = true;
    }

    for (size_t i = 0; i < COUNT(unmodelled_flags) && !setup->unmodelled; i++) {
        const char *spellings = unmodelled_flags[i].spellings;
        if (!is_on(launch, spellings) || strcmp(value_of(launch, spellings), "1") == 0) continue;

        setup->unmodelled = launch_flag(launch, spellings)->name;
        setup->unmodelled_may_save = unmodelled_flags[i].may_save;
    }
}

bool setup_read(const Launch *launch, uint32_t version, Setup *setup, Error *err) {
    const char *dtype = value_of(launch, "dtype");
    const char *task = value_of(launch, "runner task");

    *setup = (Setup){
        .engine = launch->engine,
        .version = version,
        .fits_context = is_automatic(value_of(launch, knobs[KNOB_CONTEXT].spellings)),
        .cache_is_fp8 = strncmp(value_of(launch, "kv-cache-dtype"), "fp8", 3) == 0,
        .quantizes_to_fp8 = strcmp(value_of(launch, "quantization q"), "fp8") == 0,
        .is_f32 = strcmp(dtype, "float32") == 0 || strcmp(dtype, "float") == 0,
        .is_eager = is_on(launch, "enforce-eager disable-cuda-graph"),
        .pools = strcmp(task, "pooling") == 0 || strncmp(task, "embed", 5) == 0 ||
                 is_on(launch, "is-embedding"),
        .skips_vision = is_on(launch, "language-model-only language-only"),
    };

    find_unmodelled(launch, setup);
    if (!read_numbers(launch, setup, err)) return false;
    if (setup->knobs[KNOB_CONTEXT] == 0 && !setup->fits_context)
        setup->knobs[KNOB_CONTEXT] = min_u32(launch->evidence.context, CONTEXT_MAX);

    return setup_ranks(setup) <= RANKS_MAX ||
           fail_as(err, ERROR_USAGE, "the parallel sizes come to %u ranks; give at most %d",
                   setup_ranks(setup), RANKS_MAX);
}
