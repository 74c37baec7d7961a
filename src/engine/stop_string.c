#include "engine/stop_string.h"

StopString stop_string_layout(Arena *arena, Text text) {
    CHECK(text.length > 0 && text.length <= UINT32_MAX);

    char *copy = arena_take(arena, text.length, 1);
    uint32_t *fallbacks = arena_take(arena, text.length, sizeof *fallbacks);
    if (arena_is_measuring(arena)) return (StopString){0};

    memcpy(copy, text.data, text.length);
    StopString stop = {.text = {copy, text.length}, .fallbacks = fallbacks};

    /* Searching the string's own tail gives what is still matched after a mismatch. */
    fallbacks[0] = 0;
    for (size_t i = 1; i < text.length; i++) {
        stop_string_push(&stop, copy[i]);
        fallbacks[i] = stop.matched;
    }

    stop.matched = 0;
    return stop;
}

bool stop_string_push(StopString *stop, char byte) {
    while (stop->matched > 0 && stop->text.data[stop->matched] != byte)
        stop->matched = stop->fallbacks[stop->matched - 1];

    if (stop->text.data[stop->matched] == byte) stop->matched++;
    return stop->matched == stop->text.length;
}
