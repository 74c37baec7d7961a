#include "explain/input/reader.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/scan.h"

void *reader_take(Reader *reader, size_t count, size_t item_bytes) {
    void *taken = reader->overflowed ? NULL : arena_try_take(reader->arena, count, item_bytes);
    if (!taken) reader->overflowed = true;
    return taken;
}

const char *reader_keep(Reader *reader, Text text) {
    char *copy = reader_take(reader, text.length + 1, 1);
    if (!copy) return "";

    Buffer buffer = buffer_over(copy, text.length + 1);
    buffer_add(&buffer, text);
    return copy;
}

const char *reader_format(Reader *reader, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);

    char *text = reader_take(reader, bytes, 1);
    if (!text) return "";

    va_start(arguments, format);
    vsnprintf(text, bytes, format, arguments);
    va_end(arguments);
    return text;
}

void words_add(Reader *reader, LaunchWords *words, const char *word) {
    if (words->count == LAUNCH_WORDS_MAX) {
        reader->overflowed = true;
        return;
    }

    /* A list is full when its count is a power of two. */
    if ((words->count & (words->count - 1)) == 0) {
        const char **items = reader_take(reader, max_size(2 * words->count, 1), sizeof *items);
        if (!items) return;
        for (size_t i = 0; i < words->count; i++) items[i] = words->items[i];
        words->items = items;
    }
    words->items[words->count++] = word;
}

void words_add_all(Reader *reader, LaunchWords *words, LaunchWords more) {
    for (size_t i = 0; i < more.count; i++) words_add(reader, words, more.items[i]);
}

void words_add_once(Reader *reader, LaunchWords *words, const char *word) {
    for (size_t i = 0; i < words->count; i++)
        if (strcmp(words->items[i], word) == 0) return;
    words_add(reader, words, word);
}

LaunchWords words_after(LaunchWords words, size_t skipped) {
    if (skipped >= words.count) return (LaunchWords){0};
    return (LaunchWords){words.items + skipped, words.count - skipped};
}

const char *words_lookup(LaunchWords assignments, Text name) {
    for (size_t i = assignments.count; i > 0; i--) {
        const char *word = assignments.items[i - 1];
        if (strncmp(word, name.data, name.length) == 0 && word[name.length] == '=')
            return word + name.length + 1;
    }
    return NULL;
}

bool starts_as_listed(Text word, const char *list) {
    return text_matches_listed(word, list, text_starts_with);
}

const char *find_text(Text text, const char *wanted) {
    return text.length > 0 ? memmem(text.data, text.length, wanted, strlen(wanted)) : NULL;
}

Text take_line(Text *rest) {
    const char *end = find_text(*rest, "\n");
    Text line = {rest->data, end ? (size_t)(end - rest->data) : rest->length};

    *rest = text_after(*rest, line.length + (end != NULL));
    return line;
}

size_t name_length(Text text, const char *others) {
    size_t length = 0;

    while (length < text.length && text.data[length] &&
           (isalnum((unsigned char)text.data[length]) || strchr(others, text.data[length])))
        length++;
    return length;
}
