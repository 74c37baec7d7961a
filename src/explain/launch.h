/* launch.h: what a user ran and what it logged, as input/ reads it and rules/ judges it.
 * Everything lives in the arena that read it. Text is NULL, and a number 0, where it is unknown.
 * No key or token is anywhere in it. */
#ifndef SNUG_EXPLAIN_LAUNCH_H
#define SNUG_EXPLAIN_LAUNCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LAUNCHES_MAX 16
#define LAUNCH_WORDS_MAX 512
#define LAUNCH_NO_WORD SIZE_MAX
#define LAUNCH_SECRET "REDACTED" /* Stands where a key or token was. */

typedef enum LaunchEngine {
    LAUNCH_ENGINE_UNKNOWN,
    LAUNCH_VLLM,
    LAUNCH_SGLANG,
    LAUNCH_PARALLAX,
    LAUNCH_TUTEL,
} LaunchEngine;

typedef enum LaunchStage {
    LAUNCH_STAGE_NONE,
    LAUNCH_STAGE_STARTUP_FREE,
    LAUNCH_STAGE_WEIGHTS,
    LAUNCH_STAGE_LOAD_PEAK,
    LAUNCH_STAGE_KV,
    LAUNCH_STAGE_GRAPHS,
    LAUNCH_STAGE_RUNTIME,
} LaunchStage;

typedef struct LaunchWords {
    const char **items;
    size_t count;
} LaunchWords;

typedef struct LaunchFlag {
    const char *name;  /* As spelt, but with no leading dashes and with "-" for "_": "tp-size". */
    const char *value; /* The first one; NULL for a switch. */
    size_t word;       /* Where in `command` the flag is, or LAUNCH_NO_WORD. */
    size_t value_word; /* The same as `word` for --flag=value, and for a switch. */
} LaunchFlag;

/* What a log shows of one attempt. */
typedef struct LaunchEvidence {
    bool is_log;         /* Else this is a command or a compose file, and the rest is zero. */
    bool failed;         /* For want of memory. */
    bool started;        /* The server said that it was ready. */
    LaunchStage stage;   /* Where it failed, if the log tells. */
    const char *message; /* The line that reported the failure. */

    uint64_t card_bytes;
    uint64_t start_free_bytes; /* Free before any weights were loaded. */
    uint64_t free_bytes;       /* Free when the allocation failed. */
    uint64_t allocated_bytes;  /* Held by PyTorch then. */
    uint64_t asked_bytes;      /* The allocation that failed. */
    uint64_t weights_bytes;    /* What the engine said that loading took, on one rank. */

    /* What vLLM found left for its pool, in either unit, and the request that had to fit. */
    bool has_pool_bytes;
    double pool_bytes; /* Under zero when the budget was already spent. */
    uint64_t pool_tokens;
    bool pool_is_empty;
    uint32_t context;

    uint32_t first_layer; /* Half-open: the range that this node was given. */
    uint32_t end_layer;
} LaunchEvidence;

typedef struct Launch {
    const char *name; /* The compose service's, else the engine's. Never NULL. */
    LaunchEngine engine;
    const char *version; /* Without the "v": "0.18.1". */
    const char *model;

    /* `prefix` then `command` is what the user would type. Under docker or podman the prefix ends
     * with the image, and `command` may be flags alone. With no prefix, `command` starts with the
     * program ("vllm", "serve"), even where it was rebuilt from a compose file or a log. */
    LaunchWords prefix;
    LaunchWords command;

    LaunchFlag *flags;
    size_t flag_count;

    LaunchWords environment; /* NAME=value, of those that bear on memory. */
    LaunchWords gpus;        /* The ids that it is given; none means all. */
    LaunchWords warnings;    /* Whole sentences. */
    LaunchEvidence evidence;
} Launch;

typedef struct Launches {
    Launch items[LAUNCHES_MAX];
    size_t count;
    bool are_attempts; /* A log's tries, oldest first; else services that run side by side. */
} Launches;

/* The last flag that has one of these names, which are separated by spaces; or NULL. */
const LaunchFlag *launch_flag(const Launch *launch, const char *names);

/* As the JSON spells them. NULL for LAUNCH_ENGINE_UNKNOWN and LAUNCH_STAGE_NONE. */
const char *launch_engine_name(LaunchEngine engine);
const char *launch_stage_name(LaunchStage stage);

#endif
