#include "text/grammar/pointer.h"

#include <stdlib.h>

#include "text/grammar/regex.h"

#define NAME_BYTES_MAX 512

/* Takes a name up to the next slash, and undoes the escapes of URIs and of pointers. */
static void take_name(Text *rest, Buffer *name) {
    while (rest->length > 0 && rest->data[0] != '/') {
        const char *at = rest->data;
        int high = rest->length > 2 && at[0] == '%' ? hex_digit((uint8_t)at[1]) : -1;
        int low = high >= 0 ? hex_digit((uint8_t)at[2]) : -1;
        bool is_tilde = rest->length > 1 && at[0] == '~' && (at[1] == '0' || at[1] == '1');

        int byte = low >= 0 ? high * 16 + low : is_tilde ? "~/"[at[1] - '0'] : at[0];
        buffer_add_char(name, (char)byte);
        *rest = text_after(*rest, low >= 0 ? 3 : is_tilde ? 2 : 1);
    }
}

static const json_t *child(const json_t *parent, const Buffer *name) {
    if (!json_is_array(parent)) return json_object_getn(parent, name->data, name->length);

    char *end = NULL;
    size_t index = strtoul(name->data, &end, 10);
    return name->length > 0 && *end == '\0' ? json_array_get(parent, index) : NULL;
}

const json_t *pointer_resolve(const json_t *root, Text pointer) {
    if (!text_is(pointer, "#") && !text_starts_with(pointer, text_of("#/"))) return NULL;

    for (Text rest = text_after(pointer, 1); root && rest.length > 0;) {
        char storage[NAME_BYTES_MAX];
        Buffer name = buffer_over(storage, sizeof storage);

        rest = text_after(rest, 1);
        take_name(&rest, &name);
        root = name.overflowed ? NULL : child(root, &name);
    }
    return root;
}

/* Leaves the way from `from` to `target` in the buffer, if there is one. */
static bool write_way(Buffer *out, const json_t *from, const json_t *target) {
    if (from == target) return true;
    Buffer before = *out;

    for (size_t i = 0; i < json_array_size(from); i++) {
        buffer_format(out, "/%zu", i);
        if (write_way(out, json_array_get(from, i), target)) return true;
        *out = before;
    }

    for (void *at = first_member(from); at; at = next_member(from, at)) {
        buffer_format(out, "/%s", json_object_iter_key(at));
        if (write_way(out, json_object_iter_value(at), target)) return true;
        *out = before;
    }

    out->data[out->length] = '\0';
    return false;
}

void pointer_write(Buffer *out, const json_t *root, const json_t *target) {
    buffer_add_char(out, '#');
    write_way(out, root, target);
}
