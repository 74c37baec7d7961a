#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/explain_view.h"
#include "cli/settings.h"
#include "explain/input/input.h"

/* Beyond what the input's own words take. */
#define JSON_BASE_BYTES (1 * MIB)

/* A stream and not a file, so that pipes and <(docker logs NAME) work. */
static bool read_stream(const char *path, char *storage, size_t *bytes, Error *err) {
    bool is_stdin = !path || strcmp(path, "-") == 0;
    const char *name = is_stdin ? "standard input" : path;

    FILE *in = is_stdin ? stdin : fopen(path, "rb");
    if (!in) return fail(err, "cannot open %s: %s", name, strerror(errno));

    if (is_stdin && isatty(STDIN_FILENO)) fputs("Paste it, and then press Ctrl-D.\n", stderr);
    *bytes = fread(storage, 1, INPUT_BYTES_MAX + 1, in);
    int fault = ferror(in) ? errno : 0;
    if (!is_stdin) fclose(in);

    if (fault) return fail(err, "cannot read %s: %s", name, strerror(fault));
    return *bytes <= INPUT_BYTES_MAX ||
           fail(err, "%s is over %s; give the part from the start of the engine to its error", name,
                size_text(INPUT_BYTES_MAX).text);
}

static bool read_words(const Options *options, Arena *arena, Launches *launches, Error *err) {
    const char *const *words = (const char *const *)options->launch_words;
    size_t bytes = 0;
    for (size_t i = 0; i < options->launch_word_count; i++) bytes += strlen(words[i]) + 1;

    return arena_reserve(arena, input_arena_bytes(bytes), err) &&
           input_read_words(words, options->launch_word_count, arena, launches, err);
}

static bool read_launches(const Options *options, Arena *arena, Launches *launches, Error *err) {
    if (options->launch_word_count > 0 && options->input)
        return usage_error(err, "give a file or a command after --, and not both");
    if (options->launch_word_count > 0) return read_words(options, arena, launches, err);

    if (!options->input && isatty(STDIN_FILENO))
        return usage_error(err, "give a log or a compose file, - to paste one, or a command: %s",
                           options->command->examples[0]);

    char *text = malloc(INPUT_BYTES_MAX + 1);
    CHECK(text);

    size_t bytes = 0;
    bool is_read = read_stream(options->input, text, &bytes, err) &&
                   arena_reserve(arena, input_arena_bytes(bytes), err) &&
                   input_read_text(text, bytes, arena, launches, err);
    free(text);
    return is_read;
}

static bool print_json(const Explanation *explanation, size_t input_bytes, Error *err) {
    size_t capacity = JSON_BASE_BYTES + 6 * input_bytes;
    char *storage = malloc(capacity);
    CHECK(storage);

    Buffer json = buffer_over(storage, capacity);
    explanation_write_json(explanation, &json);
    if (!json.overflowed) puts(json.data);

    free(storage);
    return !json.overflowed ||
           fail(err, "the commands are too long to print as JSON; shorten them");
}

static bool show(const Explanation *explanation, const Options *options, size_t input_bytes,
                 Error *err) {
    if (!options->json)
        explain_view_print(stdout, explanation);
    else if (!print_json(explanation, input_bytes, err))
        return false;

    if (!explanation_fails(explanation)) return true;
    *err = (Error){.kind = ERROR_DOES_NOT_FIT};
    return false;
}

bool command_explain(const Options *options, Error *err) {
    ExplainFlags given = {&options->plan.on, options->explained_model, options->engine_version};
    Explanation *explanation = calloc(1, sizeof *explanation);
    CHECK(explanation);

    Arena arena = {0};
    Launches launches = {0};
    bool starts = read_launches(options, &arena, &launches, err) &&
                  explanation_make(explanation, &launches, given, err) &&
                  show(explanation, options, arena.used, err);

    explanation_close(explanation);
    free(explanation);
    if (arena.base) arena_release(&arena);
    return starts;
}
