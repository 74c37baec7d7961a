#include "explain/input/streams.h"

#include "explain/input/secrets.h"
#include "explain/input/transcript.h"

#define STREAMS_MAX 32
#define STREAM_NAME_BYTES_MAX 64

/* Takes the prefix off `line`, and returns the name in it; empty if there is none. */
static Text take_prefix(Text *line) {
    Text name = {line->data, name_length(*line, "_.-")};
    size_t at = name.length;
    while (at < line->length && line->data[at] == ' ') at++;

    Text rest = text_after(*line, at);
    if (name.length == 0 || name.length > STREAM_NAME_BYTES_MAX || at == name.length ||
        !(text_is(rest, "|") || text_starts_with(rest, text_of("| "))))
        return text_of("");

    *line = text_after(rest, min_size(rest.length, 2));
    return name;
}

static size_t find_names(Text rest, Text *names) {
    size_t count = 0;

    while (rest.length > 0 && count < STREAMS_MAX) {
        Text line = take_line(&rest);
        Text name = take_prefix(&line);

        size_t known = 0;
        while (known < count && !text_equals(names[known], name)) known++;
        if (name.length > 0 && known == count) names[count++] = name;
    }
    return count;
}

/* A line without a prefix is the wrapped end of the one before. An empty name takes them all. */
static void copy_stream(Text rest, Text wanted, Buffer *out) {
    bool is_wanted = wanted.length == 0;
    buffer_clear(out);

    while (rest.length > 0) {
        Text line = take_line(&rest);
        Text name = take_prefix(&line);
        if (name.length > 0 && wanted.length > 0) is_wanted = text_equals(name, wanted);
        if (!is_wanted) continue;

        buffer_add(out, line);
        buffer_add_char(out, '\n');
    }
}

/* Compose numbers a service's containers. */
static const char *service_name(Reader *reader, Text name) {
    if (name.length > 2 &&
        (text_ends_with(name, text_of("-1")) || text_ends_with(name, text_of("_1"))))
        name.length -= 2;
    return secrets_hide(reader, reader_keep(reader, name));
}

void streams_read(Reader *reader, Text text, Launches *out) {
    Text names[STREAMS_MAX];
    size_t count = find_names(text, names);
    if (count == 0) {
        transcript_read(reader, text, out);
        return;
    }

    char *storage = reader_take(reader, text.length + 2, 1);
    if (!storage) return;
    Buffer stream = buffer_over(storage, text.length + 2);

    for (size_t i = 0; i < count && count > 1 && out->count < LAUNCHES_MAX; i++) {
        Launches attempts;
        copy_stream(text, names[i], &stream);
        transcript_read(reader, buffer_text(&stream), &attempts);
        if (attempts.count == 0 || !attempts.items[attempts.count - 1].engine) continue;

        out->items[out->count] = attempts.items[attempts.count - 1];
        out->items[out->count++].name = service_name(reader, names[i]);
    }
    if (out->count > 1) return;

    copy_stream(text, text_of(""), &stream);
    transcript_read(reader, buffer_text(&stream), out);
}
