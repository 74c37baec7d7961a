/* collection.h: lists, dicts, ranges and generators, and iteration over them. */
#ifndef SNUG_TEXT_JINJA_COLLECTION_H
#define SNUG_TEXT_JINJA_COLLECTION_H

#include "text/jinja/value.h"

/* list.c. Appending changes this copy of the list alone, and takes constant time on average. */
Value list_with_room(Render *render, size_t count);
void list_append(Render *render, Value *list, Value item);
void list_extend(Render *render, Value *list, Value tail);

Value list_of(Render *render, const Value *items, size_t count);

/* A view of `count` items. */
Value list_part(Value list, size_t start, size_t count);

Value pair_value(Render *render, Value first, Value second);
Value range_value(Render *render, int64_t start, int64_t stop, int64_t step);

/* The items are worked out beforehand. What remains of a generator is that it is always true, has
 * no length, and gives each item once. */
Value generator_value(Render *render, Value list);

/* Of a list, a tuple, a view or a range. */
Value sequence_at(Value sequence, size_t index);

typedef struct Iterator {
    Value source;
    size_t position;
} Iterator;

bool value_is_iterable(Value value);
Iterator iterator_over(Render *render, Value iterable);
bool iterator_next(Render *render, Iterator *iterator, Value *item);
Value list_from(Render *render, Value iterable);

/* sort.c. Stable. `keys` holds the key of each item. */
Value list_sorted(Render *render, Value items, Value keys, bool descending);

/* dict.c. Only a dict that is being built, or a namespace's, may be changed. */
Value dict_with_room(Render *render, size_t count);
void dict_put(Render *render, Value *dict, Value key, Value value);

/* Takes a dict, or anything that yields pairs. */
void dict_update(Render *render, Value *dict, Value source);

/* Absent when the key is not there. */
Value dict_get(Render *render, Value dict, Value key);

/* `kind` is VALUE_KEYS, VALUE_VALUES or VALUE_ITEMS. */
Value dict_view(Render *render, Value dict, ValueKind kind);

bool value_is_hashable(Value value);
void value_expect_hashable(Render *render, Value value);

static inline Value dict_key_at(Value dict, size_t index) {
    return dict.items[2 * index];
}

static inline Value dict_value_at(Value dict, size_t index) {
    return dict.items[2 * index + 1];
}

#endif
