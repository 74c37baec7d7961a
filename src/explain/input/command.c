#include "explain/input/command.h"

#include "base/scan.h"
#include "explain/input/flags.h"
#include "explain/input/secrets.h"
#include "explain/input/shell.h"

#define NESTED_SHELLS_MAX 3

static const char MEMORY_VARIABLES[] = "VLLM_ SGLANG_ SGL_ PYTORCH_ CUDA_ NVIDIA_VISIBLE_ HIP_ "
                                       "NCCL_ LOCAL_SIZE=";

/* An engine and its arguments, with nothing hidden yet. */
typedef struct Invocation {
    LaunchEngine engine;
    LaunchWords words;
    size_t first_argument;
    LaunchWords assignments; /* Those written in front of it. */
    bool drops_commands;     /* It was one of several in a quoted script. */
} Invocation;

static Text base_name(const char *path) {
    Text name = text_of(path);

    for (const char *at = path; *at; at++)
        if (*at == '/' || *at == '\\') name = text_of(at + 1);
    if (text_ends_with(name, text_of(".exe"))) name.length -= strlen(".exe");
    return name;
}

/* For a module or script that Python runs. */
static LaunchEngine engine_of_module(const char *word) {
    Text module = text_of(word);

    if (starts_as_listed(module, "vllm.entrypoints.") && !strstr(word, "run_batch"))
        return LAUNCH_VLLM;
    if (text_is(module, "sglang.launch_server")) return LAUNCH_SGLANG;
    if (text_is(module, "parallax.launch") || text_ends_with(module, text_of("parallax/launch.py")))
        return LAUNCH_PARALLAX;
    return text_is(base_name(word), "llm_moe_tutel.py") ? LAUNCH_TUTEL : LAUNCH_ENGINE_UNKNOWN;
}

/* How many words name an engine's program, if `words` starts with one. */
static size_t program_length(LaunchWords words, LaunchEngine *engine) {
    Text name = base_name(words.items[0]);
    Text verb = text_of(words.count > 1 ? words.items[1] : "");

    if (text_is_listed(name, "vllm sglang") && text_is(verb, "serve")) {
        *engine = text_is(name, "vllm") ? LAUNCH_VLLM : LAUNCH_SGLANG;
        return 2;
    }
    if (text_is(name, "parallax") && text_is_listed(verb, "join run serve")) {
        *engine = LAUNCH_PARALLAX;
        return 2;
    }
    if (!starts_as_listed(name, "python") && !text_is_listed(name, "py torchrun")) return 0;

    for (size_t i = 1; i < words.count; i++) {
        *engine = engine_of_module(words.items[i]);
        if (*engine == LAUNCH_ENGINE_UNKNOWN) continue;
        return i + 1 + (i + 1 < words.count && strcmp(words.items[i + 1], "serve") == 0);
    }
    return 0;
}

/* `NAME=value` alone, after `export` or `set`, or as PowerShell's `$env:NAME = value`. */
static bool note_variables(Reader *reader, LaunchWords words) {
    if (words.count == 0) return true;

    if (starts_as_listed(text_of(words.items[0]), "$env:")) {
        const char *name = words.items[0] + strlen("$env:");
        words_add(reader, &reader->variables,
                  words.count == 3 ? reader_format(reader, "%s=%s", name, words.items[2]) : name);
        return true;
    }

    words =
        words_after(words, text_is_listed(text_of(words.items[0]), "export set local readonly"));
    for (size_t i = 0; i < words.count; i++)
        if (!shell_is_assignment(words.items[i])) return false;

    /* Logs list whole environments, so the oldest make way. */
    for (size_t i = 0; i < words.count; i++) {
        LaunchWords *known = &reader->variables;
        if (known->count == LAUNCH_WORDS_MAX)
            memmove((void *)known->items, (const void *)(known->items + 1),
                    --known->count * sizeof *known->items);
        words_add(reader, known, words.items[i]);
    }
    return true;
}

static bool find_invocation(Reader *reader, LaunchWords words, int depth, Invocation *out);

/* The argument of `bash -c` or `ssh`. */
static bool find_in_script(Reader *reader, Text script, int depth, Invocation *out) {
    bool drops_commands = false;

    while (script.length > 0 && !reader->overflowed) {
        LaunchWords statement = shell_take_statement(reader, &script);
        if (note_variables(reader, statement)) continue;

        if (find_invocation(reader, statement, depth, out)) {
            out->drops_commands |= drops_commands;
            return true;
        }
        drops_commands = true;
    }
    return false;
}

static bool find_invocation(Reader *reader, LaunchWords words, int depth, Invocation *out) {
    for (size_t i = 0; i < words.count; i++) {
        *out = (Invocation){.words = words_after(words, i)};
        out->first_argument = program_length(out->words, &out->engine);
        if (out->first_argument == 0) continue;

        for (size_t before = 0; before < i; before++)
            if (shell_is_assignment(words.items[before]))
                words_add(reader, &out->assignments, words.items[before]);
        return true;
    }

    for (size_t i = 0; i < words.count && depth < NESTED_SHELLS_MAX; i++)
        if (strchr(words.items[i], ' ') &&
            find_in_script(reader, text_of(words.items[i]), depth + 1, out))
            return true;
    return false;
}

static void add_environment(Reader *reader, Launch *launch, LaunchWords assignments) {
    for (size_t i = 0; i < assignments.count; i++) {
        Text word = text_of(assignments.items[i]);
        Text name = {word.data, strcspn(word.data, "=")};

        if (shell_is_assignment(word.data) && starts_as_listed(word, MEMORY_VARIABLES) &&
            !secret_is_named(name))
            words_add(reader, &launch->environment, secrets_hide(reader, word.data));
    }
}

/* CUDA_VISIBLE_DEVICES counts among the GPUs that the container was given. */
static void choose_gpus(Reader *reader, Launch *launch, LaunchWords given) {
    const char *exposed = words_lookup(launch->environment, text_of("NVIDIA_VISIBLE_DEVICES"));
    const char *visible = words_lookup(launch->environment, text_of("CUDA_VISIBLE_DEVICES"));
    if (!visible) visible = words_lookup(launch->environment, text_of("HIP_VISIBLE_DEVICES"));
    if (exposed && given.count == 0) container_add_gpus(reader, &given, exposed);

    LaunchWords chosen = {0};
    if (visible) container_add_gpus(reader, &chosen, visible);

    for (size_t i = 0; chosen.items && i < chosen.count; i++) {
        const char *id = chosen.items[i];
        size_t index = (size_t)(id[0] - '0');
        if (!id[1] && given.items && index < given.count) chosen.items[i] = given.items[index];
    }
    launch->gpus = chosen.count > 0 ? chosen : given;
}

/* False for prose, such as "vllm serve fails for me". */
static bool build(Reader *reader, const Container *container, const Invocation *found,
                  Launch *out) {
    *out = (Launch){.name = launch_engine_name(found->engine), .engine = found->engine};
    out->command = secrets_hide_all(reader, found->words);
    if (flags_read(reader, out, found->first_argument) > 0 && out->flag_count == 0) return false;

    out->prefix = secrets_hide_all(reader, container->prefix);
    if (found->assignments.count > 0 && (!container->image || out->prefix.count > 0)) {
        words_add(reader, &out->prefix, "env");
        words_add_all(reader, &out->prefix, secrets_hide_all(reader, found->assignments));
    }
    for (size_t i = 0; i < out->prefix.count; i++)
        flags_warn_of_variable(reader, out, out->prefix.items[i]);

    if (container->image && container_engine(container->image) == found->engine)
        out->version = container_version(reader, container->image);

    add_environment(reader, out, container->environment);
    add_environment(reader, out, found->assignments);
    choose_gpus(reader, out, container->gpus);

    if (found->drops_commands)
        words_add(reader, &out->warnings,
                  "The script runs other commands first, which a corrected command leaves out.");
    return true;
}

LaunchWords command_program(Reader *reader, LaunchEngine engine) {
    static const char *const PROGRAMS[] = {
        [LAUNCH_ENGINE_UNKNOWN] = "",
        [LAUNCH_VLLM] = "vllm serve",
        [LAUNCH_SGLANG] = "python3 -m sglang.launch_server",
        [LAUNCH_PARALLAX] = "python3 parallax/launch.py",
        [LAUNCH_TUTEL] = "python3 llm_moe_tutel.py",
    };
    return shell_split(reader, text_of(PROGRAMS[engine]));
}

/* For an image that was built on an engine's, under another name. */
static LaunchEngine engine_of_flags(Reader *reader, LaunchWords words) {
    Launch launch = {.command = words};
    flags_read(reader, &launch, 0);

    if (launch_flag(&launch, "mem-fraction-static")) return LAUNCH_SGLANG;
    if (launch_flag(&launch, "gpu-memory-utilization")) return LAUNCH_VLLM;
    return LAUNCH_ENGINE_UNKNOWN;
}

/* The image's own entry point is the engine, and the words are its arguments. */
static bool take_as_arguments(Reader *reader, const Container *container, Invocation *out) {
    LaunchWords words = container->command;
    *out = (Invocation){.engine = container_engine(container->image)};
    if (container->has_entry_point) return false;

    if (out->engine == LAUNCH_ENGINE_UNKNOWN) out->engine = engine_of_flags(reader, words);
    if (out->engine == LAUNCH_ENGINE_UNKNOWN) return false;
    if (words.count == 0 && out->engine != LAUNCH_TUTEL) return false;

    Text first = base_name(words.count > 0 ? words.items[0] : "");
    if (text_is_listed(first, "bash sh sleep tail ray vllm") || starts_as_listed(first, "python"))
        return false;

    if (container->prefix.count == 0) {
        out->words = command_program(reader, out->engine);
        out->first_argument = out->words.count;
        words = words_after(words, text_is(first, "serve"));
    } else {
        out->first_argument = text_is(first, "serve");
    }
    words_add_all(reader, &out->words, words);
    return true;
}

bool command_read_container(Reader *reader, const Container *container, Launch *out) {
    /* A script inside sees the container's variables, and sets its own. */
    LaunchWords outside = reader->variables;
    reader->variables = (LaunchWords){0};
    words_add_all(reader, &reader->variables, container->environment);

    Invocation found;
    bool is_engine = find_invocation(reader, container->command, 0, &found) ||
                     take_as_arguments(reader, container, &found);

    Container inside = *container;
    inside.environment = reader->variables;
    reader->variables = outside;
    return is_engine && build(reader, &inside, &found, out);
}

bool command_read(Reader *reader, LaunchWords words, Launch *out) {
    Container container;
    if (container_read(reader, words, &container))
        return command_read_container(reader, &container, out);

    Invocation found;
    return find_invocation(reader, words, 0, &found) &&
           build(reader, &(Container){.environment = reader->variables}, &found, out);
}

bool command_take(Reader *reader, Text *script, Launch *out) {
    while (script->length > 0 && !reader->overflowed) {
        LaunchWords words = shell_take_statement(reader, script);
        if (!note_variables(reader, words) && command_read(reader, words, out)) return true;
    }
    return false;
}
