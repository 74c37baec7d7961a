/* options.h: the command line, read through one table of commands and one of flags. */
#ifndef SNUG_CLI_OPTIONS_H
#define SNUG_CLI_OPTIONS_H

#include <stdio.h>

#include "plan/plan.h"

/* Bits, so that a flag can name the commands that take it. */
typedef enum CommandId {
    COMMAND_PLAN = 1 << 0,
    COMMAND_SERVE = 1 << 1,
    COMMAND_RUN = 1 << 2,
    COMMAND_PULL = 1 << 3,
    COMMAND_CHECK = 1 << 4,
    COMMAND_BENCH = 1 << 5,
    COMMAND_EXPLAIN = 1 << 6,
    COMMAND_JOIN = 1 << 7,
} CommandId;

#define FLAGS_MAX 64

typedef struct Options Options;
typedef struct Config Config;

/* What clients see of one model. NULL where nothing was given. */
typedef struct ModelOptions {
    const char *served_model_name;
    const char *chat_template;
    const char *api_key; /* In place of the server's. */
} ModelOptions;

typedef struct Command {
    CommandId id;
    const char *name;
    const char *operands; /* For the usage line. */
    size_t operands_min;
    size_t operands_max;
    const char *summary;
    const char *examples[3]; /* The simplest first. */
    bool (*run)(const Options *options, Error *err);
} Command;

struct Options {
    const Command *command; /* NULL with a bare --help or --version. */
    const char *models[MODELS_MAX];
    ModelOptions own[MODELS_MAX];
    uint32_t model_count;
    const char *prompt;
    bool wants_help;
    bool wants_version;
    bool json;
    PlanFlags plan;
    const char *device;
    bool self_test;

    const char *host;
    uint32_t port;
    const char *api_key;
    const char *allowed_origins;
    const char *ssl_certfile;
    const char *ssl_keyfile;
    uint32_t shutdown_timeout; /* Both in seconds. */
    uint32_t idle_timeout;
    const char *served_model_name;
    const char *chat_template;

    const char *cluster; /* The head's address, for the head and for its workers. */
    const char *cluster_key;
    uint32_t cluster_timeout;
    uint32_t cluster_stall_timeout;
    bool head_only;
    const char *own_model; /* A worker's copy. */

    const char *system;
    float temperature; /* Negative when not given. */
    uint32_t seed;     /* UINT32_MAX when not given. */
    uint32_t max_tokens;

    uint32_t prompt_tokens;
    uint32_t output_tokens;
    uint32_t streams;
    uint32_t depth;
    uint32_t repeats;

    const char *input; /* What to explain: a file, or else the words after "--". */
    char **launch_words;
    size_t launch_word_count;
    const char *explained_model;
    const char *engine_version;

    char *const *words;           /* As given, after the program's name. They end with NULL. */
    const char *typed[FLAGS_MAX]; /* The value of each of `flags` that the command line gave. */
    Config *config;
};

typedef enum FlagType {
    FLAG_SWITCH,
    FLAG_STRING,
    FLAG_COUNT,
    FLAG_SIZE,
    FLAG_REAL,
    FLAG_CHOICE,   /* Takes only the words in `value_name`, and stores the one given. */
    FLAG_EITHER,   /* The same, but stores whether it is not the first of them. */
    FLAG_MACHINES, /* Adds to a list each time that it is given. */
    FLAG_MODEL,    /* Stands for an operand. */
    FLAG_CONFIG,
} FlagType;

typedef struct Flag {
    const char *names[4]; /* Ours, and then other engines' spellings. */
    const char *value_name;
    const char *help;
    unsigned commands;
    FlagType type;
    size_t offset; /* In Options. */
    uint32_t low;
    uint32_t high;
} Flag;

/* Each ends with an entry that has no name. */
extern const Command commands[];
extern const Flag flags[];
extern const Options default_options;

/* Reads the --config file too. Close them either way. */
bool options_parse(int argc, char **argv, Options *options, Error *err);
void options_close(Options *options);

/* Prints the flags given that a plan does not depend on, as words for a shell. */
void options_print_others(FILE *out, const Options *options);

/* For all commands when `command` is NULL. */
void help_print(const Command *command);

#endif
