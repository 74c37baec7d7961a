#include "text/tokenizer/outline.h"

/* Longer than any key that we look for. */
#define KEY_BYTES 32

static void note_list(JsonStream *stream, LongList *list) {
    Buffer *draft = stream->echo;
    buffer_add_string(draft, "null");

    stream->echo = NULL;
    list->offset = json_stream_offset(stream);
    list->count = json_stream_skip(stream);
    stream->echo = draft;
}

static void read_object(Outline *outline, JsonStream *stream, bool is_model) {
    char storage[KEY_BYTES];
    Buffer key = buffer_over(storage, sizeof storage);

    for (size_t i = 0; json_stream_member(stream, i, &key); i++) {
        Text name = key.overflowed ? text_of("") : buffer_text(&key);

        if (is_model && text_is(name, "vocab")) {
            note_list(stream, &outline->vocab);
        } else if (is_model && text_is(name, "merges")) {
            note_list(stream, &outline->merges);
        } else if (!is_model && text_is(name, "added_tokens")) {
            note_list(stream, &outline->added_tokens);
        } else if (!is_model && text_is(name, "model")) {
            read_object(outline, stream, true);
        } else {
            json_stream_skip(stream);
        }
    }
}

static void begin_draft(JsonStream *stream, Buffer *draft) {
    buffer_clear(draft);
    stream->echo = draft;
}

static json_t *parse_draft(JsonStream *stream, Arena *workspace, Error *err) {
    const Buffer *draft = stream->echo;
    stream->echo = NULL;
    if (!json_stream_check(stream, err)) return NULL;

    if (draft->overflowed) {
        error_set(err, ERROR_FAILED,
                  "its settings take over %s, so it is no BPE tokenizer; is it the right file?",
                  size_text(draft->capacity).text);
        return NULL;
    }

    json_t *tree = json_parse(buffer_text(draft), workspace, err);
    if (!tree) error_set(err, err->kind, "%s; download or copy it again", err->message);
    return tree;
}

bool outline_read(Outline *outline, JsonStream *stream, Buffer *draft, Arena *workspace,
                  Error *err) {
    *outline = (Outline){0};

    begin_draft(stream, draft);
    read_object(outline, stream, false);
    json_stream_expect_end(stream);

    outline->settings = parse_draft(stream, workspace, err);
    return outline->settings != NULL;
}

json_t *outline_read_value(JsonStream *stream, Buffer *draft, Arena *workspace, Error *err) {
    begin_draft(stream, draft);
    json_stream_skip(stream);
    return parse_draft(stream, workspace, err);
}
