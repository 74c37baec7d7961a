#include "checkpoint/gguf/translation.h"

#include <stdio.h>

json_t *setting_find(const Translation *translation, const char *key) {
    char whole[128];
    snprintf(whole, sizeof whole, "%s.%s", translation->architecture->name, key);
    return json_member(translation->metadata, whole);
}

void setting_refuse(Translation *translation, const char *key, const char *why) {
    if (translation->failed) return;

    translation->failed = true;
    error_set(translation->err, ERROR_FAILED, "'%s.%s' %s", translation->architecture->name, key,
              why);
}

uint32_t setting_size_or(Translation *translation, const char *key, uint32_t fallback) {
    const json_t *value = setting_find(translation, key);
    if (!value) return fallback;

    json_int_t size = json_is_integer(value) ? json_integer_value(value) : -1;
    if (size >= 0 && size <= INT32_MAX) return (uint32_t)size;

    setting_refuse(translation, key, "must be one whole number, below 2^31; " GGUF_GET_AGAIN);
    return fallback;
}

uint32_t setting_size(Translation *translation, const char *key) {
    uint32_t size = setting_size_or(translation, key, 0);
    if (size > 0) return size;

    setting_refuse(translation, key, "is missing or 0; " GGUF_GET_AGAIN);
    return 1;
}

void translation_put_in(Translation *translation, json_t *object, const char *name, json_t *value) {
    if (json_object_set_new(object, name, value) == 0 || translation->failed) return;

    translation->failed = true;
    error_set(translation->err, ERROR_NO_ROOM, "no memory is left to read it");
}

void translation_put(Translation *translation, const char *name, json_t *value) {
    translation_put_in(translation, translation->config, name, value);
}

void translation_put_size(Translation *translation, const char *name, uint32_t size) {
    translation_put(translation, name, json_integer(size));
}

void setting_copy(Translation *translation, const char *key, json_t *object, const char *name) {
    json_t *value = setting_find(translation, key);
    if (value) translation_put_in(translation, object, name, json_incref(value));
}

void setting_copy_layers(Translation *translation, const char *key, const char *name,
                         const char *yes, const char *no) {
    const json_t *flags = setting_find(translation, key);
    if (!flags) return;

    if (json_array_size(flags) < translation->layer_count) {
        setting_refuse(translation, key, "must have a flag for every layer; " GGUF_GET_AGAIN);
        return;
    }

    json_t *list = json_array();
    for (uint32_t i = 0; i < translation->layer_count; i++)
        json_array_append_new(list, json_string(json_is_true(json_array_get(flags, i)) ? yes : no));
    translation_put(translation, name, list);
}

bool translation_has_tensor(const Translation *translation, const char *name) {
    return tensor_table_find(translation->stored, name) != NULL;
}
