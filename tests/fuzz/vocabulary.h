/* vocabulary.h: a small tokenizer, for the targets that need one and do not fuzz it. */
#ifndef SNUG_TESTS_FUZZ_VOCABULARY_H
#define SNUG_TESTS_FUZZ_VOCABULARY_H

#include "base/buffer.h"
#include "fuzz/fuzz.h"
#include "text/tokenizer.h"

/* Ids under 256 are the bytes. The end token and a few longer tokens follow. */
#define VOCABULARY_END 256
#define VOCABULARY_SIZE 280

static inline void vocabulary_write(Buffer *out) {
    static const char *const special[] = {"<|end of text|>", "<|channel|>", "<|message|>",
                                          "<|end|>",         "<|start|>",   "[TOOL_CALLS]"};
    static const char *const plain[] = {
        "{\\\"", "\\\":", "\\\",\\\"", "\\\"}",   "}]", "true",    "12",       "0.5",
        "é",     "🙂",  "abc",       "\\\\u00", "  ", "<think>", "</think>", "<tool_call>"};

    buffer_add_string(out, "{\"decoder\": {\"type\": \"ByteFallback\"},"
                           " \"model\": {\"type\": \"BPE\", \"byte_fallback\": true, \"vocab\": {");
    for (int byte = 0; byte < 256; byte++)
        buffer_format(out, "%s\"<0x%02X>\": %d", byte > 0 ? "," : "", byte, byte);

    buffer_add_string(out, "}}, \"added_tokens\": [");
    for (size_t i = 0; i < COUNT(special); i++)
        buffer_format(out, "%s{\"content\": \"%s\", \"special\": true}", i ? "," : "", special[i]);
    for (size_t i = 0; i < COUNT(plain); i++)
        buffer_format(out, ",{\"content\": \"%s\"}", plain[i]);
    buffer_add_string(out, "]}");
}

/* Once. */
static inline const Tokenizer *vocabulary_load(void) {
    static Arena memory;
    static char storage[8 * KIB];
    Buffer json = buffer_over(storage, sizeof storage);
    vocabulary_write(&json);

    Error err;
    Arena arena = fuzz_arena(&memory, 2 * MIB);
    Tokenizer *tokenizer = tokenizer_layout(&arena, VOCABULARY_SIZE);
    Path path = fuzz_file("tokenizer.json", buffer_text(&json));
    if (!tokenizer_load(tokenizer, path.text, &arena, &err)) check_failed(err.message, __FILE__, 0);
    return tokenizer;
}

#endif
