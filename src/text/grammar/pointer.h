/* pointer.h: places in a JSON document, written as "#/a/0". */
#ifndef SNUG_TEXT_GRAMMAR_POINTER_H
#define SNUG_TEXT_GRAMMAR_POINTER_H

#include "base/buffer.h"
#include "base/json.h"

/* NULL for anything but a pointer to something in `root`. */
const json_t *pointer_resolve(const json_t *root, Text pointer);

void pointer_write(Buffer *out, const json_t *root, const json_t *target);

static inline Text member_name(void *iterator) {
    return (Text){json_object_iter_key(iterator), json_object_iter_key_len(iterator)};
}

static inline void *first_member(const json_t *object) {
    return json_object_iter((json_t *)object);
}

static inline void *next_member(const json_t *object, void *iterator) {
    return json_object_iter_next((json_t *)object, iterator);
}

#endif
