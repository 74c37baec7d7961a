#include "text/tokenizer/gguf/entries.h"

/* GGUF_U32 stands for any integer. */
static const struct {
    const char *key;
    GgufType type;
    bool is_array;
} expected[ENTRY_COUNT] = {
    [ENTRY_MODEL] = {"tokenizer.ggml.model", GGUF_STRING, false},
    [ENTRY_PRE] = {"tokenizer.ggml.pre", GGUF_STRING, false},
    [ENTRY_TOKENS] = {"tokenizer.ggml.tokens", GGUF_STRING, true},
    [ENTRY_TOKEN_TYPES] = {"tokenizer.ggml.token_type", GGUF_U32, true},
    [ENTRY_SCORES] = {"tokenizer.ggml.scores", GGUF_F32, true},
    [ENTRY_MERGES] = {"tokenizer.ggml.merges", GGUF_STRING, true},
    [ENTRY_BOS] = {"tokenizer.ggml.bos_token_id", GGUF_U32, false},
    [ENTRY_EOS] = {"tokenizer.ggml.eos_token_id", GGUF_U32, false},
    [ENTRY_UNKNOWN] = {"tokenizer.ggml.unknown_token_id", GGUF_U32, false},
    [ENTRY_PADDING] = {"tokenizer.ggml.padding_token_id", GGUF_U32, false},
    [ENTRY_ADDS_BOS] = {"tokenizer.ggml.add_bos_token", GGUF_BOOL, false},
    [ENTRY_ADDS_EOS] = {"tokenizer.ggml.add_eos_token", GGUF_BOOL, false},
    [ENTRY_ADDS_SPACE] = {"tokenizer.ggml.add_space_prefix", GGUF_BOOL, false},
    [ENTRY_TEMPLATE] = {"tokenizer.chat_template", GGUF_STRING, false},
    [ENTRY_TOOLS_TEMPLATE] = {"tokenizer.chat_template.tool_use", GGUF_STRING, false},
};

static bool keep(Entries *entries, const GgufEntry *entry, Error *err) {
    for (EntryName name = 0; name < ENTRY_COUNT; name++) {
        if (strcmp(entry->key, expected[name].key) != 0) continue;

        GgufType type = gguf_is_integer(entry->type) ? GGUF_U32 : entry->type;
        if (type != expected[name].type || entry->is_array != expected[name].is_array)
            return fail(err, "'%s' is of the wrong type; " GGUF_GET_AGAIN, entry->key);
        entries->found[name] = *entry;
    }
    return true;
}

static bool find_all(Entries *entries, Error *err) {
    GgufCounts counts = gguf_read_start(&entries->reader);

    for (uint64_t i = 0; i < counts.entries; i++) {
        GgufEntry entry = gguf_read_entry(&entries->reader);
        if (!gguf_reader_check(&entries->reader, err) || !keep(entries, &entry, err)) return false;
    }
    return gguf_reader_check(&entries->reader, err);
}

bool entries_open(Entries *entries, const char *path, Arena *workspace, Error *err) {
    *entries = (Entries){0};
    if (!gguf_reader_open(&entries->reader, path, workspace, err)) return false;
    if (find_all(entries, err)) return true;

    gguf_reader_close(&entries->reader);
    return false;
}

uint64_t entries_seek(Entries *entries, EntryName name) {
    entries->reader.position = entries->found[name].start;
    return entries->found[name].count;
}

Text entries_string(Entries *entries, EntryName name) {
    return entries_seek(entries, name) > 0 ? gguf_read_string(&entries->reader) : text_of("");
}

bool entries_flag(Entries *entries, EntryName name, bool fallback) {
    if (entries_seek(entries, name) == 0) return fallback;
    return gguf_read_integer(&entries->reader, GGUF_BOOL) != 0;
}

uint32_t entries_id(Entries *entries, EntryName name) {
    if (entries_seek(entries, name) == 0) return NO_TOKEN;

    uint64_t id = (uint64_t)gguf_read_integer(&entries->reader, entries->found[name].type);
    return id < entries->found[ENTRY_TOKENS].count ? (uint32_t)id : NO_TOKEN;
}
