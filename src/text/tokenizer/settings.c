#include "text/tokenizer/settings.h"

#include "base/utf8.h"
#include "text/tokenizer/vocab.h"

static bool lacks(const char *key, Error *err) {
    return fail(err, "'%s' is missing or of the wrong type; use the model's original file", key);
}

bool settings_each_part(const json_t *section, const char *list_key, PartReader read, void *context,
                        Error *err) {
    if (!section) return true;

    const char *type = json_string_value(json_member(section, "type"));
    if (!type) return lacks("type", err);
    if (strcmp(type, "Sequence") != 0) return read(context, type, section, err);

    const json_t *parts = json_member(section, list_key);
    if (!json_is_array(parts)) return lacks(list_key, err);

    for (size_t i = 0; i < json_array_size(parts); i++) {
        if (!settings_each_part(json_array_get(parts, i), list_key, read, context, err))
            return false;
    }
    return true;
}

bool settings_keep_text(const json_t *part, const char *key, Arena *memory, Text *kept,
                        Error *err) {
    const json_t *value = json_member(part, key);
    if (!json_is_string(value)) return lacks(key, err);

    Text text = json_text(value);
    char *copy = arena_try_take(memory, text.length, 1);
    if (!copy) return vocab_does_not_fit(err);

    *kept = (Text){memcpy(copy, text.data, text.length), text.length};
    return true;
}

bool settings_read_choice(const json_t *part, const char *key, const char *const *names,
                          size_t name_count, size_t *index, Error *err) {
    const char *name = NULL;
    if (!json_read_string(part, key, &name, err)) return false;
    if (!name) return true;

    for (*index = 0; *index < name_count; ++*index) {
        if (strcmp(name, names[*index]) == 0) return true;
    }
    return settings_refuse(key, name, err);
}

bool settings_read_metaspace(const json_t *part, Arena *memory, Metaspace *metaspace, Error *err) {
    static const char *const schemes[] = {
        [PREPEND_ALWAYS] = "always", [PREPEND_FIRST] = "first", [PREPEND_NEVER] = "never"};

    size_t scheme = PREPEND_ALWAYS;
    bool add_prefix_space = true; /* What files said before there were schemes. */
    metaspace->split = true;

    if (!settings_keep_text(part, "replacement", memory, &metaspace->replacement, err) ||
        !settings_read_choice(part, "prepend_scheme", schemes, COUNT(schemes), &scheme, err) ||
        !json_read_bool(part, "add_prefix_space", &add_prefix_space, err) ||
        !json_read_bool(part, "split", &metaspace->split, err))
        return false;

    if (utf8_count(metaspace->replacement) != 1)
        return fail(err, "'replacement' must be one character; use the model's original file");

    metaspace->scheme = add_prefix_space ? (PrependScheme)scheme : PREPEND_NEVER;
    return true;
}
