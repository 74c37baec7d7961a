#include "explain/input/input.h"

#include "explain/input/command.h"
#include "explain/input/compose.h"
#include "explain/input/paste.h"
#include "explain/input/streams.h"

/* The name is all that tells one service from another in a start order. */
static void number_namesakes(Reader *reader, Launches *launches) {
    if (launches->are_attempts) return;

    for (size_t i = launches->count; i-- > 0;) {
        Launch *launch = &launches->items[i];
        size_t earlier = 0;

        for (size_t j = 0; j < i; j++)
            earlier += strcmp(launches->items[j].name, launch->name) == 0;
        if (earlier > 0) launch->name = reader_format(reader, "%s-%zu", launch->name, earlier + 1);
    }
}

static bool finish(Reader *reader, Launches *launches, Error *err) {
    number_namesakes(reader, launches);

    if (reader->overflowed)
        return fail(err,
                    "the input holds more than can be read: at most %d servers, each started by "
                    "up to %d words and %zu KiB; pass only the part that fails",
                    LAUNCHES_MAX, LAUNCH_WORDS_MAX, COMMAND_BYTES_MAX / KIB);
    if (launches->count == 0)
        return fail_as(err, ERROR_USAGE,
                       "found no command, compose file or log of vLLM, SGLang, Parallax or Tutel; "
                       "pass the log from its first line, or a command such as `vllm serve MODEL`");
    return true;
}

static void warn_of_unread_log(Reader *reader, Text text, Launches *services) {
    Launches logged = {0};
    streams_read(reader, text, &logged);

    if (logged.are_attempts || (logged.count > 0 && logged.items[0].evidence.is_log))
        words_add(reader, &services->items[0].warnings,
                  "Only the compose file was read; pass the log by itself to have it read too.");
}

bool input_read_text(const char *text, size_t bytes, Arena *arena, Launches *out, Error *err) {
    if (bytes > INPUT_BYTES_MAX)
        return fail(err, "the input is over %s; pass only the start-up that fails",
                    size_text(INPUT_BYTES_MAX).text);

    Reader reader = {.arena = arena};
    *out = (Launches){0};
    Text clean = paste_clean(&reader, (Text){text, bytes});
    Text file = compose_find(clean);

    if (file.length == 0) {
        streams_read(&reader, clean, out);
    } else if (!compose_read(&reader, clean, file, out, err)) {
        return false;
    } else if (out->count > 0) {
        warn_of_unread_log(&reader,
                           text_after(clean, (size_t)(file.data - clean.data) + file.length), out);
    }
    return finish(&reader, out, err);
}

bool input_read_words(const char *const *words, size_t count, Arena *arena, Launches *out,
                      Error *err) {
    if (count == 1) return input_read_text(words[0], strlen(words[0]), arena, out, err);

    Reader reader = {.arena = arena};
    LaunchWords clean = {0};
    for (size_t i = 0; i < count; i++)
        words_add(&reader, &clean, paste_clean(&reader, text_of(words[i])).data);

    *out = (Launches){0};
    out->count = command_read(&reader, clean, &out->items[0]);
    return finish(&reader, out, err);
}
