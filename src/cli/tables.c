/* Every command and flag. Parsing, --help, the man page and shell completion all read these. */
#include <stddef.h>

#include "cli/commands.h"
#include "cluster/elastic/link/message.h"

#define EXAMPLE_MODEL "Qwen/Qwen3-0.6B"

#define LOADING (COMMAND_SERVE | COMMAND_RUN | COMMAND_BENCH)
#define PLANNING (COMMAND_PLAN | LOADING)

/* plan takes serve's flags, so that the same line can be tried with either. */
#define SERVING (COMMAND_SERVE | COMMAND_PLAN)

#define STORES(kind, member) .type = (kind), .offset = offsetof(Options, member)
#define COUNTS(member, least, most) STORES(FLAG_COUNT, member), .low = (least), .high = (most)

// clang-format off
const Command commands[] = {
    {COMMAND_PLAN, "plan", "MODEL...", 1, MODELS_MAX,
     "Say whether and how models fit, here or on other hardware, without their weights",
     {"snug plan " EXAMPLE_MODEL " --memory 4GiB",
      "snug plan openai/gpt-oss-120b --on 8xL4 --max-model-len 32K"}, command_plan},
    {COMMAND_SERVE, "serve", "MODEL...", 1, MODELS_MAX,
     "Plan, reserve, load and serve models over the OpenAI and Anthropic APIs",
     {"snug serve " EXAMPLE_MODEL " --max-model-len 8K --port 8000",
      "snug serve Qwen/Qwen3-4B-GGUF:Q4_K_M --memory 6GiB",
      "snug serve " EXAMPLE_MODEL " Qwen/Qwen3-Embedding-0.6B --memory 8GiB"}, command_serve},
    {COMMAND_RUN, "run", "MODEL [PROMPT]", 1, 2,
     "Chat in the terminal, or answer PROMPT or piped input once",
     {"snug run " EXAMPLE_MODEL " 'Why is the sky blue?'",
      "snug run " EXAMPLE_MODEL " --system 'Sum up the text.' < notes.txt"}, command_run},
    {COMMAND_JOIN, "join", "[HOST:PORT]", 0, 1,
     "Lend this machine to the cluster that snug serve --cluster heads",
     {"snug join 192.168.1.5:7700 --cluster-key KEY",
      "snug join --cluster-key KEY --memory 12GiB"}, command_join},
    {COMMAND_EXPLAIN, "explain", "[FILE|-] [-- COMMAND...]", 0, 1,
     "Diagnose a vLLM or SGLang log, compose file or command line, and correct it",
     {"snug explain --on RTX4090 -- vllm serve Qwen/Qwen3-8B",
      "snug explain server.log --on 2xH100",
      "snug explain compose.yaml --on L40S"}, command_explain},
    {COMMAND_PULL, "pull", "MODEL", 1, 1,
     "Download a model into the Hugging Face cache, and print its folder",
     {"snug pull " EXAMPLE_MODEL, "snug pull Qwen/Qwen3-4B-GGUF:Q4_K_M"}, command_pull},
    {COMMAND_CHECK, "check", "", 0, 0,
     "Show this machine's devices and limits, who holds their memory, and the kernels chosen",
     {"snug check", "snug check --self-test"}, command_check},
    {COMMAND_BENCH, "bench", "MODEL", 1, 1,
     "Measure prefill and decode speed",
     {"snug bench " EXAMPLE_MODEL " --streams 8",
      "snug bench " EXAMPLE_MODEL " --quantization int8 --depth 4096 --json"}, command_bench},
    {0},
};

const Flag flags[] = {
    {{"model", "model-path"}, "MODEL", "the same as naming it after the command",
     PLANNING | COMMAND_PULL, .type = FLAG_MODEL},
    {{"config"}, "FILE", "YAML with flags for all models and for each",
     PLANNING, .type = FLAG_CONFIG},
    {{"memory"}, "SIZE", "the most memory to use on each device, such as 6GiB",
     PLANNING | COMMAND_JOIN, STORES(FLAG_SIZE, plan.memory)},
    {{"gpu-memory-utilization", "mem-fraction-static"}, "X", "--memory, as a share of a device",
     PLANNING | COMMAND_JOIN, STORES(FLAG_REAL, plan.memory_fraction), .high = 1},
    {{"max-model-len", "context-length", "max-sequence-length", "max-seq-len"}, "N",
     "the longest prompt plus answer, in tokens",
     PLANNING, COUNTS(plan.each.sizes.max_model_len, 2, CONTEXT_MAX)},
    {{"max-total-tokens"}, "N", "the KV pool, or a model's share of it, in tokens",
     PLANNING, COUNTS(plan.each.sizes.kv_tokens, 2, KV_TOKENS_MAX)},
    {{"max-num-seqs", "max-running-requests", "max-batch-size"}, "N", "requests that run at once",
     PLANNING, COUNTS(plan.each.sizes.max_num_seqs, 1, SEQS_MAX)},
    {{"max-num-batched-tokens", "chunked-prefill-size", "max-num-tokens-per-batch"}, "N",
     "tokens in one step",
     PLANNING, COUNTS(plan.each.sizes.max_num_batched_tokens, 1, 1U << 20)},
    {{"no-enable-prefix-caching", "disable-radix-cache"}, NULL, "never reuse another request's prefix",
     PLANNING, STORES(FLAG_SWITCH, plan.each.sizes.forgets_prefixes)},
    {{"speculative"}, "none|ngram", "draft tokens from the context; the output is the same",
     PLANNING, STORES(FLAG_EITHER, plan.each.sizes.speculates)},
    {{"threads"}, "N", "compute threads (the CPUs allowed, within the quota)",
     PLANNING | COMMAND_JOIN, COUNTS(plan.threads, 1, 1024)},
    {{"device"}, "auto|cpu|NAME[,NAME]", "where the model runs; snug check lists the names",
     PLANNING | COMMAND_CHECK | COMMAND_JOIN, STORES(FLAG_STRING, device)},
    {{"self-test"}, NULL, "compare each op on each GPU with the CPU's reference",
     COMMAND_CHECK, STORES(FLAG_SWITCH, self_test)},
    {{"kv-cache-dtype"}, "auto|fp8|fp8_e4m3|fp8_e5m2", "16 bits, or the back end's 8-bit cache",
     PLANNING, STORES(FLAG_EITHER, plan.each.cache_is_fp8)},
    {{"on"}, "[MACHINESx][COUNTx]DEVICE[:FREE]",
     "plan for other hardware: 8xL4, 4x4xA40, RTX4090+cpu:32GiB",
     COMMAND_PLAN, STORES(FLAG_MACHINES, plan.on)},
    {{"quantization"}, "int8|int4", "quantize plain weights while loading",
     PLANNING, STORES(FLAG_CHOICE, plan.each.quantization)},
    {{"tensor-parallel-size", "tp", "tp-size"}, "N", "ranks that share each layer, a device each",
     PLANNING, COUNTS(plan.tensor_parallel, 1, DEVICES_MAX)},
    {{"pipeline-parallel-size", "pp", "pp-size"}, "N", "the ranges of layers, a device each",
     PLANNING, COUNTS(plan.pipeline_parallel, 1, DEVICES_MAX)},
    {{"on"}, "[MACHINESx][COUNTx]DEVICE[:FREE]", "the GPUs that it runs on: 8xL4, H200:67.94GiB",
     COMMAND_EXPLAIN, STORES(FLAG_MACHINES, plan.on)},
    {{"model"}, "MODEL", "in place of one that is not named, or is out of reach",
     COMMAND_EXPLAIN, STORES(FLAG_STRING, explained_model)},
    {{"engine-version"}, "V", "the engine's release, such as 0.18.1; it narrows the ranges",
     COMMAND_EXPLAIN, STORES(FLAG_STRING, engine_version)},
    {{"json"}, NULL, "print one JSON object",
     SERVING | COMMAND_EXPLAIN | COMMAND_CHECK | COMMAND_BENCH, STORES(FLAG_SWITCH, json)},

    {{"host"}, "HOST", "the address to listen on (127.0.0.1)", SERVING, STORES(FLAG_STRING, host)},
    {{"port"}, "N", "the port (8000); 0 picks a free one", SERVING, COUNTS(port, 0, 65535)},
    {{"api-key"}, "KEY", "require this key; or set SNUG_API_KEY",
     SERVING, STORES(FLAG_STRING, api_key)},
    {{"allowed-origins"}, "ORIGIN,...", "web pages that may use the server, or * for any",
     SERVING, STORES(FLAG_STRING, allowed_origins)},
    {{"ssl-certfile"}, "FILE", "serve HTTPS with this PEM certificate chain",
     SERVING, STORES(FLAG_STRING, ssl_certfile)},
    {{"ssl-keyfile"}, "FILE", "its private key, if that is in another file",
     SERVING, STORES(FLAG_STRING, ssl_keyfile)},
    {{"shutdown-timeout"}, "SECONDS", "how long requests may go on after SIGTERM (25)",
     SERVING, COUNTS(shutdown_timeout, 0, 86400)},
    {{"idle-timeout"}, "SECONDS", "how long a client may be silent (60)",
     SERVING, COUNTS(idle_timeout, 1, 86400)},
    {{"served-model-name"}, "NAME", "the model's name for clients",
     SERVING, STORES(FLAG_STRING, served_model_name)},
    {{"chat-template"}, "FILE", "a Jinja template to use in place of the model's",
     SERVING | COMMAND_RUN, STORES(FLAG_STRING, chat_template)},

    {{"cluster"}, "HOST:PORT", "listen there for machines that run snug join",
     SERVING, STORES(FLAG_STRING, cluster)},
    {{"cluster-key"}, "KEY", "the cluster's key; or set SNUG_CLUSTER_KEY",
     SERVING | COMMAND_JOIN, STORES(FLAG_STRING, cluster_key)},
    {{"cluster-timeout"}, "SECONDS", "how long a machine of the cluster may be silent (5)",
     SERVING, COUNTS(cluster_timeout, 1, PATIENCE_SECONDS_MAX)},
    {{"head-only"}, NULL, "with --cluster, run no layers on this machine",
     SERVING, STORES(FLAG_SWITCH, head_only)},
    {{"model"}, "MODEL", "this machine's copy of the head's model, to read in its place",
     COMMAND_JOIN, STORES(FLAG_STRING, own_model)},

    {{"system"}, "TEXT", "a system prompt", COMMAND_RUN, STORES(FLAG_STRING, system)},
    {{"temperature"}, "X", "0 is greedy (the model's default)",
     COMMAND_RUN, STORES(FLAG_REAL, temperature), .high = 100},
    {{"seed"}, "N", "makes answers repeatable", COMMAND_RUN, COUNTS(seed, 0, INT32_MAX)},
    {{"max-tokens"}, "N", "the longest answer", COMMAND_RUN, COUNTS(max_tokens, 1, CONTEXT_MAX)},

    {{"prompt-tokens"}, "N", "the prefill test's prompt (512); 0 skips it",
     COMMAND_BENCH, COUNTS(prompt_tokens, 0, CONTEXT_MAX)},
    {{"output-tokens"}, "N", "the one-stream test's answer (128); 0 skips it",
     COMMAND_BENCH, COUNTS(output_tokens, 0, CONTEXT_MAX)},
    {{"streams"}, "N", "the many-stream test's streams (16); 0 skips it",
     COMMAND_BENCH, COUNTS(streams, 0, 1024)},
    {{"depth"}, "N", "tokens already in the context in each test (0)",
     COMMAND_BENCH, COUNTS(depth, 0, CONTEXT_MAX)},
    {{"repeats"}, "N", "runs of each test, of which the median counts (3)",
     COMMAND_BENCH, COUNTS(repeats, 1, BENCH_REPEATS_MAX)},
    {.names = {NULL}},
};
// clang-format on

_Static_assert(COUNT(flags) <= FLAGS_MAX, "Options has room for each flag");

const Options default_options = {
    .device = "auto",
    .host = "127.0.0.1",
    .port = 8000,
    .shutdown_timeout = 25,
    .idle_timeout = 60,
    .cluster_timeout = 5,
    .temperature = -1,
    .seed = UINT32_MAX,
    .prompt_tokens = 512,
    .output_tokens = 128,
    .streams = 16,
    .repeats = 3,
};
