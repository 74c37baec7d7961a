/* What a chat template needs from a GGUF file. */
#include "base/file.h"
#include "text/tokenizer/gguf/entries.h"
#include "text/tokenizer/gguf/gguf.h"

typedef struct Reading {
    Entries entries;
    const char *path;
    Arena *workspace;
    json_t *config;
} Reading;

/* Text that is not UTF-8 makes no value. */
static bool put_text(json_t *object, const char *key, Text text, Error *err) {
    if (json_object_set_new(object, key, json_stringn(text.data, text.length)) == 0) return true;
    return fail(err, "its template or a special token is not UTF-8; " GGUF_GET_AGAIN);
}

static bool put_token(Reading *reading, EntryName name, const char *key, Error *err) {
    Entries *entries = &reading->entries;
    uint32_t id = entries_id(entries, name);
    if (id == NO_TOKEN) return true;

    entries_seek(entries, ENTRY_TOKENS);
    for (uint32_t i = 0; i < id; i++) gguf_read_string(&entries->reader);

    return put_text(reading->config, key, gguf_read_string(&entries->reader), err);
}

/* A template may be longer than the reader's window. */
static bool put_template(Reading *reading, EntryName name, const char *key, Error *err) {
    const GgufEntry *entry = &reading->entries.found[name];
    if (entry->count == 0) return true;

    uint64_t start = entry->start + sizeof(uint64_t);
    size_t length = entry->end - start;
    char *source = arena_try_take(reading->workspace, length, 1);
    if (!source) return fail_as(err, ERROR_NO_ROOM, "its chat template is too large");

    if (!json_member(reading->config, "chat_template"))
        json_object_set_new(reading->config, "chat_template", json_object());

    return file_read_at(reading->entries.reader.descriptor, reading->path, start, length, source,
                        err) &&
           put_text(json_member(reading->config, "chat_template"), key, (Text){source, length},
                    err);
}

static bool build(void *context, Error *err) {
    Reading *reading = context;
    reading->config = json_object();

    return put_token(reading, ENTRY_BOS, "bos_token", err) &&
           put_token(reading, ENTRY_EOS, "eos_token", err) &&
           put_token(reading, ENTRY_UNKNOWN, "unk_token", err) &&
           put_token(reading, ENTRY_PADDING, "pad_token", err) &&
           put_template(reading, ENTRY_TEMPLATE, "default", err) &&
           put_template(reading, ENTRY_TOOLS_TEMPLATE, "tool_use", err) &&
           gguf_reader_check(&reading->entries.reader, err);
}

json_t *gguf_tokenizer_config(const char *path, Arena *workspace, Error *err) {
    Reading reading = {.path = path, .workspace = workspace};
    if (!entries_open(&reading.entries, path, workspace, err)) return NULL;

    bool done = json_with_arena(workspace, build, &reading, err);
    gguf_reader_close(&reading.entries.reader);
    return done ? reading.config : NULL;
}
