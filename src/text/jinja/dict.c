/* dict.c: pairs in the order they were put, with a hash table once there are many. */
#include <math.h>

#include "base/hash.h"
#include "text/jinja/collection.h"
#include "text/jinja/operator.h"
#include "text/jinja/render.h"

#define PAIR_BYTES (2 * sizeof(Value))
#define UNINDEXED_PAIRS_MAX 8
#define STEPS_PER_HASH 16

bool value_is_hashable(Value value) {
    return value.kind != VALUE_LIST && value.kind != VALUE_DICT && value.kind != VALUE_KEYS &&
           value.kind != VALUE_ITEMS;
}

/* Equal values have equal hashes, so 1, 1.0 and true share one. */
static uint64_t hash_value(Render *render, Value value) {
    if (!value_is_hashable(value)) render_fail(render, "unhashable type: '%s'", value_type(value));
    render_spend(render, STEPS_PER_HASH);

    if (value.kind == VALUE_STRING) {
        render_spend_scan(render, value.length);
        return hash_bytes(0, value.bytes, value.length);
    }

    if (value_is_number(value)) {
        double magnitude = fabs(value_expect_number(render, value));
        return hash_bytes(0, &magnitude, sizeof magnitude);
    }

    uint64_t hash = value.kind;
    if (value.kind != VALUE_TUPLE) return hash;

    render_descend(render);
    for (size_t i = 0; i < value.length; i++)
        hash = hash_mix(hash ^ hash_value(render, value.items[i]));
    render_ascend(render);
    return hash;
}

void value_expect_hashable(Render *render, Value value) {
    hash_value(render, value);
}

/* Twice as many slots as the block has room for pairs. Each holds a pair's number plus one. */
static size_t slot_count(const Block *block) {
    return block_capacity(block) / sizeof(Value);
}

/* The slot that holds `key`, or the empty one where it belongs. */
static uint32_t *find_slot(Render *render, Value dict, Value key) {
    uint32_t *slots = (uint32_t *)dict.owner->index->contents;
    size_t mask = slot_count(dict.owner) - 1;

    size_t at = hash_value(render, key) & mask;
    while (slots[at] != 0 && !value_equals(render, dict_key_at(dict, slots[at] - 1), key))
        at = (at + 1) & mask;
    return &slots[at];
}

static Value *find_string(Render *render, Value dict, Text key) {
    render_spend_copy(render, key.length);

    for (size_t i = 0; i < dict.length; i++) {
        Value *pair = &dict.items[2 * i];
        if (pair->kind == VALUE_STRING && text_equals(value_text(*pair), key)) return pair + 1;
    }
    return NULL;
}

static Value *find_value(Render *render, Value dict, Value key) {
    if (dict.owner && dict.owner->index) {
        size_t number = *find_slot(render, dict, key);
        return number > 0 ? &dict.items[2 * number - 1] : NULL;
    }
    if (key.kind == VALUE_STRING) return find_string(render, dict, value_text(key));

    value_expect_hashable(render, key);
    for (size_t i = 0; i < dict.length; i++)
        if (value_equals(render, dict_key_at(dict, i), key)) return &dict.items[2 * i + 1];
    return NULL;
}

Value dict_get(Render *render, Value dict, Value key) {
    const Value *found = find_value(render, dict, key);
    return found ? *found : ABSENT;
}

Value dict_with_room(Render *render, size_t count) {
    if (count == 0) return EMPTY_DICT;

    Value dict = value_as(VALUE_DICT, list_with_room(render, mul_sat(count, 2)));
    if (count <= UNINDEXED_PAIRS_MAX) return dict;

    size_t bytes = slot_count(dict.owner) * sizeof(uint32_t);
    Block *index = block_new(render, bytes, false);
    render_spend_copy(render, bytes);
    memset(index->contents, 0, bytes);

    index->references++;
    dict.owner->index = index;
    return dict;
}

static void add_pair(Render *render, Value *dict, Value key, Value value) {
    CHECK(dict->owner);
    render_spend(render, 4);
    if (dict->owner->index) *find_slot(render, *dict, key) = dict->length + 1;

    Value *pair = &dict->items[2 * (size_t)dict->length];
    pair[0] = value_retain(key);
    pair[1] = value_retain(value);
    dict->length++;
    dict->owner->used += PAIR_BYTES;
}

static Value with_more_room(Render *render, Value dict) {
    CHECK(dict.items || dict.length == 0);
    Value larger = dict_with_room(render, (size_t)dict.length + 1);

    for (size_t i = 0; i < dict.length; i++)
        add_pair(render, &larger, dict_key_at(dict, i), dict_value_at(dict, i));
    return larger;
}

void dict_put(Render *render, Value *dict, Value key, Value value) {
    Value *found = find_value(render, *dict, key);
    if (found) {
        value_store(render, found, value);
        return;
    }

    if (!dict->owner || dict->owner->used == block_capacity(dict->owner))
        *dict = with_more_room(render, *dict);
    add_pair(render, dict, key, value);
}

void dict_update(Render *render, Value *dict, Value source) {
    value_expect_defined(render, source);

    if (source.kind == VALUE_DICT) {
        for (size_t i = 0; i < source.length; i++)
            dict_put(render, dict, dict_key_at(source, i), dict_value_at(source, i));
        return;
    }

    Iterator iterator = iterator_over(render, source);
    for (Value item; iterator_next(render, &iterator, &item);) {
        Value pair = list_from(render, item);
        if (pair.length != 2) render_fail(render, "a dict is made of pairs, not %u", pair.length);
        dict_put(render, dict, pair.items[0], pair.items[1]);
    }
}

Value dict_view(Render *render, Value dict, ValueKind kind) {
    Value view = list_with_room(render, dict.length);

    for (size_t i = 0; i < dict.length; i++) {
        Value key = dict_key_at(dict, i);
        Value value = dict_value_at(dict, i);

        if (kind == VALUE_ITEMS)
            list_append(render, &view, pair_value(render, key, value));
        else
            list_append(render, &view, kind == VALUE_KEYS ? key : value);
    }
    return value_as(kind, view);
}
