/* mutator.c: changes to text that leave it well formed, beside libFuzzer's changes to bytes.
 * Nearly all of those break JSON, and so test only the library that parses it. */
#include "fuzz/mutator.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/hash.h"

#define WORDS_MAX 4096

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t size_max);

static Text words[WORDS_MAX];
static size_t word_count;
static uint64_t random_state;

static const char *const numbers[] = {
    "0",
    "1",
    "2",
    "3",
    "7",
    "31",
    "32",
    "33",
    "64",
    "255",
    "256",
    "512",
    "1024",
    "4096",
    "65535",
    "65536",
    "1048576",
    "16777216",
    "2147483647",
    "2147483648",
    "4294967295",
    "-1",
    "0.5",
    "1e-30",
    "1e308",
    "-1e308",
    "4294967296",
    "9007199254740993",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
};

static const char *const constants[] = {
    "null", "true",   "false", "\"\"",        "[]",         "{}",
    "[[]]", "[null]", "[{}]",  "\"\\u0000\"", "\"é🙂\"",
};

void mutator_read_words(const char *path) {
    static Text contents;
    Error err;
    CHECK(file_read(path, SIZE_MAX, NULL, &contents, &err));

    for (const char *line = contents.data; *line && word_count < WORDS_MAX;) {
        size_t length = strcspn(line, "\n");
        if (length > 2 && !memchr(line, '\\', length))
            words[word_count++] = (Text){line + 1, length - 2};
        line += length + (line[length] != '\0');
    }
}

static size_t below(size_t count) {
    return hash_mix(random_state++) % max_size(count, 1);
}

/* From a place at random, the first byte of a kind, or the length if there is none. */
static size_t find(Text text, const char *kind) {
    size_t at = below(text.length);
    while (at < text.length && !strchr(kind, text.data[at])) at++;
    return at;
}

/* The JSON value, or the member, that starts there. */
static Text item_at(Text text, size_t start) {
    size_t end = start = min_size(start, text.length);
    bool is_quoted = false;

    for (int depth = 0; end < text.length; end++) {
        char c = text.data[end];
        if (is_quoted && c == '\\' && end + 1 < text.length) end++;
        if (c == '"') is_quoted = !is_quoted;
        if (is_quoted) continue;

        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        if (depth < 0 || (depth == 0 && c == ',')) break;
    }
    return (Text){text.data + start, end - start};
}

static Text run_around(Text text, size_t at, int (*belongs)(int)) {
    size_t end = at;
    while (at > 0 && belongs((uint8_t)text.data[at - 1])) at--;
    while (end < text.length && belongs((uint8_t)text.data[end])) end++;
    return (Text){text.data + at, end - at};
}

static int is_of_word(int c) {
    return isalpha(c) || c == '_';
}

static void add_word(Buffer *out) {
    if (word_count > 0) buffer_add(out, words[below(word_count)]);
}

static void add_number(Buffer *out) {
    if (below(3) == 0)
        buffer_format(out, "%zu", below((size_t)2 << below(10)));
    else
        buffer_add_string(out, numbers[below(COUNT(numbers))]);
}

static void add_string(Buffer *out) {
    buffer_add_char(out, '"');
    add_word(out);
    buffer_add_char(out, '"');
}

static void add_value(Buffer *out, Text text) {
    switch (below(5)) {
    case 0: add_number(out); break;
    case 1: add_string(out); break;
    case 2: buffer_add_string(out, constants[below(COUNT(constants))]); break;
    case 3: buffer_add(out, item_at(text, find(text, ":") + 1)); break;
    default:
        buffer_add_char(out, '[');
        add_value(out, text);
        buffer_add_char(out, ']');
    }
}

/* Each change gives a part of the text, and writes what takes its place. */

static Text change_number(Text text, Buffer *out) {
    add_number(out);
    return run_around(text, find(text, "0123456789"), isdigit);
}

static Text change_word(Text text, Buffer *out) {
    add_word(out);
    return run_around(text, find(text, "aeiou"), is_of_word);
}

static Text change_value(Text text, Buffer *out) {
    add_value(out, text);
    return item_at(text, find(text, ":[") + 1);
}

static Text add_member(Text text, Buffer *out) {
    Text first = item_at(text, find(text, "{") + 1);

    add_string(out);
    buffer_add_char(out, ':');
    add_value(out, text);
    if (first.length > 0) buffer_add_char(out, ',');
    return (Text){first.data, 0};
}

/* No times removes it. */
static Text repeat_item(Text text, Buffer *out) {
    size_t comma = find(text, ",");
    Text item = {text.data + comma, comma < text.length ? item_at(text, comma + 1).length + 1 : 0};

    for (size_t times = below(2) ? 0 : (size_t)2 << below(8); times > 0; times--)
        buffer_add(out, item);
    return item;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed) {
    static Text (*const changes[])(Text, Buffer *) = {change_number, change_number, change_word,
                                                      change_value,  add_member,    repeat_item};
    static char storage[8 * KIB];

    random_state = hash_mix(seed);
    if (below(3) == 0 || memchr(data, '\0', size)) return LLVMFuzzerMutate(data, size, size_max);

    Buffer added = buffer_over(storage, sizeof storage);
    Text gone = changes[below(COUNT(changes))]((Text){(char *)data, size}, &added);
    size_t start = (size_t)(gone.data - (char *)data);
    size_t new_size = size - gone.length + added.length;
    if (start == size || new_size > size_max) return LLVMFuzzerMutate(data, size, size_max);

    memmove(data + start + added.length, gone.data + gone.length, size - start - gone.length);
    memcpy(data + start, added.data, added.length);
    return new_size;
}
