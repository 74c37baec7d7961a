#include "cli/foreign_flags.h"

#include "base/log.h"
#include "base/scan.h"
#include "base/size.h"
#include "base/text.h"

#define NOTED NULL
#define REFUSED ""

#define NO_GRAPHS "snug neither compiles a model nor captures graphs"
#define OWN_KERNELS "snug chooses its own kernels"
#define FROM_TEMPLATE "tool calls and reasoning are parsed as the model's template shows"
#define OWN_LOG "snug has one kind of log, without the requests' content"
#define LAUNCHED                                                                                   \
    "mpirun or srun starts snug on each machine, as in mpirun -n 8 snug serve MODEL --tp 4 --pp 2"

// clang-format off
static const ForeignFlag foreign_flags[] = {
    {"enforce-eager disable-cuda-graph disable-cuda-graph-padding enable-torch-compile "
     "disable-piecewise-cuda-graph", TAKES_NOTHING, NO_GRAPHS, NOTED},
    {"max-cudagraph-capture-size max-seq-len-to-capture compilation-config cuda-graph-max-bs "
     "torch-compile-max-bs optimization-level", TAKES_ONE, NO_GRAPHS, NOTED},
    {"cudagraph-capture-sizes cuda-graph-sizes cuda-graph-bs", TAKES_NUMBERS, NO_GRAPHS, NOTED},
    {"attention-backend sampling-backend moe-backend moe-runner-backend grammar-backend "
     "guided-decoding-backend distributed-executor-backend", TAKES_ONE, OWN_KERNELS, NOTED},
    {"disable-flashinfer enable-flashinfer disable-custom-all-reduce enable-p2p-check "
     "enable-expert-parallel disable-cascade-attn", TAKES_NOTHING, OWN_KERNELS, NOTED},
    {"dtype", TAKES_ONE, "weights keep the type that they are stored in", NOTED},
    {"block-size page-size", TAKES_ONE, "a page of the KV cache is 32 tokens", NOTED},
    {"swap-space", TAKES_ONE, "a paused request is recomputed, and not swapped out", NOTED},
    {"enable-prefix-caching", TAKES_NOTHING, "prefixes are cached by default", NOTED},
    {"enable-chunked-prefill enable-mixed-chunk", TAKES_NOTHING,
     "prompts are always cut into chunks", NOTED},
    {"async-scheduling disable-overlap-schedule", TAKES_NOTHING, "snug has one scheduler", NOTED},
    {"scheduling-policy schedule-policy schedule-conservativeness max-prefill-tokens", TAKES_ONE,
     "requests run in the order that they came, within --max-num-batched-tokens", NOTED},
    {"stream-interval", TAKES_ONE, "tokens are sent as they come", NOTED},
    {"enable-auto-tool-choice", TAKES_NOTHING, FROM_TEMPLATE, NOTED},
    {"tool-call-parser reasoning-parser", TAKES_ONE, FROM_TEMPLATE, NOTED},
    {"runner task convert", TAKES_ONE, "the checkpoint says whether a model gives embeddings", NOTED},
    {"is-embedding", TAKES_NOTHING, "the checkpoint says whether a model gives embeddings", NOTED},
    {"trust-remote-code", TAKES_NOTHING, "snug never runs a model's code", NOTED},
    {"load-format tokenizer-mode config-format", TAKES_ONE,
     "the format is taken from the model's files", NOTED},
    {"disable-disk-cache", TAKES_NOTHING, "snug keeps only downloads on disk", NOTED},
    {"limit-mm-per-prompt mm-processor-cache-gb mm-encoder-tp-mode", TAKES_ONE,
     "snug takes only text", NOTED},
    {"language-model-only", TAKES_NOTHING, "snug takes only text", NOTED},
    {"seed random-seed", TAKES_ONE, "each request can give a seed of its own", NOTED},
    {"enable-prompt-tokens-details enable-cache-report", TAKES_NOTHING,
     "usage always counts the cached tokens", NOTED},
    {"enable-metrics", TAKES_NOTHING, "/metrics is always on", NOTED},
    {"disable-log-requests enable-log-requests log-requests disable-log-stats "
     "disable-uvicorn-access-log", TAKES_NOTHING, OWN_LOG, NOTED},
    {"log-level uvicorn-log-level max-log-len", TAKES_ONE, OWN_LOG, NOTED},
    {"watchdog-timeout api-server-count", TAKES_ONE, "one process takes all requests", NOTED},
    {"skip-server-warmup", TAKES_NOTHING,
     "a CPU needs no warming up, and a GPU is always rehearsed to check the plan", NOTED},

    {"nnodes", TAKES_ONE, LAUNCHED, "1"},
    {"node-rank", TAKES_ONE, LAUNCHED, "0"},
    {"dist-init-addr nccl-init-addr master-addr master-port", TAKES_ONE, LAUNCHED, REFUSED},
    {"headless", TAKES_NOTHING, LAUNCHED, REFUSED},
    {"data-parallel-size dp dp-size", TAKES_ONE,
     "a process holds one copy of a model; start one for each copy", "1"},
    {"expert-parallel-size ep ep-size", TAKES_ONE,
     "--tensor-parallel-size spreads the experts too", "1"},
    {"cpu-offload-gb", TAKES_ONE,
     "leave it out, and the CPU runs the layers that the GPUs cannot hold", "0"},
    {"kv-cache-memory-bytes num-gpu-blocks-override", TAKES_ONE,
     "give the pool in tokens, with --max-total-tokens", REFUSED},
    {"ctx-size", TAKES_ONE, "give the context with --max-model-len", REFUSED},
    {"n-gpu-layers gpu-layers ngl", TAKES_ONE, "leave it out, and the plan places the layers", REFUSED},
    {"revision", TAKES_ONE, "put it after the model's name, as in org/name@revision", "main"},
    {"download-dir", TAKES_ONE, "set HF_HUB_CACHE to the folder", REFUSED},
    {"hf-token", TAKES_ONE, "set HF_TOKEN", REFUSED},
    {"tokenizer tokenizer-path", TAKES_ONE, "put tokenizer.json in the model's folder", REFUSED},
    {"hf-overrides rope-scaling json-model-override-args", TAKES_ONE,
     "make the change in a copy of the model's config.json", REFUSED},
    {"generation-config override-generation-config", TAKES_ONE,
     "the defaults are those of the model's generation_config.json", "auto"},
    {"speculative-config speculative-model speculative-algorithm speculative-draft-model-path",
     TAKES_ONE, "snug runs no draft model; for n-grams, use --speculative ngram", REFUSED},
    {"enable-lora", TAKES_NOTHING, "merge the adapter into the weights first", REFUSED},
    {"lora-modules lora-paths", TAKES_ONE, "merge the adapter into the weights first", REFUSED},
};
// clang-format on

/* vLLM negates a switch with "no-", and sets a member of a JSON flag after a dot. */
const ForeignFlag *foreign_flag_find(const char *name) {
    Text word = {name, strcspn(name, ".")};
    bool is_negated = text_starts_with(word, text_of("no-"));

    for (const ForeignFlag *flag = foreign_flags; flag < foreign_flags + COUNT(foreign_flags);
         flag++) {
        if (text_is_listed(word, flag->names)) return flag;

        bool can_be_negated = flag->values == TAKES_NOTHING && flag->refused_unless == NOTED;
        if (is_negated && can_be_negated && text_is_listed(text_after(word, 3), flag->names))
            return flag;
    }
    return NULL;
}

/* The value is never shown, as it may be a key. */
bool foreign_flag_answer(const ForeignFlag *flag, const char *name, const char *value, Error *err) {
    bool is_harmless = flag->refused_unless == NOTED ||
                       (value && text_is_listed(text_of(value), flag->refused_unless));
    if (!is_harmless)
        return fail_as(err, ERROR_USAGE, "--%s is not supported: %s", name, flag->reason);

    if (!value && flag->values != TAKES_NOTHING)
        return fail_as(err, ERROR_USAGE,
                       "--%s needs a value; or leave it out, as snug does not use it", name);

    log_info("--%s is not used: %s", name,
             flag->refused_unless == NOTED ? flag->reason : "it asks for what snug does anyway");
    return true;
}
