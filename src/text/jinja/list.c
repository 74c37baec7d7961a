#include "base/utf8.h"
#include "text/jinja/collection.h"
#include "text/jinja/render.h"
#include "text/jinja/strings.h"

Value list_with_room(Render *render, size_t count) {
    Block *block = block_new(render, mul_sat(count, sizeof(Value)), true);
    return (Value){.kind = VALUE_LIST, .items = block->contents, .owner = block};
}

static void push_items(Render *render, Value *list, const Value *items, size_t count) {
    CHECK(list->owner);
    render_spend(render, count);

    for (size_t i = 0; i < count; i++) list->items[list->length++] = value_retain(items[i]);
    list->owner->used += (uint32_t)(count * sizeof(Value));
}

static void append_items(Render *render, Value *list, const Value *items, size_t count) {
    if (count == 0) return;
    render_spend(render, 2);

    if (!list->owner ||
        !block_can_extend(list->owner, list->items + list->length, count * sizeof(Value))) {
        Value larger = list_with_room(render, list->length + count);
        push_items(render, &larger, list->items, list->length);
        *list = value_as(list->kind, larger);
    }
    push_items(render, list, items, count);
}

void list_append(Render *render, Value *list, Value item) {
    append_items(render, list, &item, 1);
}

void list_extend(Render *render, Value *list, Value tail) {
    append_items(render, list, tail.items, tail.length);
}

Value list_of(Render *render, const Value *items, size_t count) {
    Value list = list_with_room(render, count);
    push_items(render, &list, items, count);
    return list;
}

Value list_part(Value list, size_t start, size_t count) {
    if (count == 0) return value_as(list.kind, EMPTY_LIST);

    list.items += start;
    list.length = (uint32_t)count;
    return value_as(list.kind, list);
}

Value pair_value(Render *render, Value first, Value second) {
    Value items[] = {first, second};
    return value_as(VALUE_TUPLE, list_of(render, items, COUNT(items)));
}

Value range_value(Render *render, int64_t start, int64_t stop, int64_t step) {
    Value bounds[] = {int_value(start), int_value(stop), int_value(step)};
    Value range = value_as(VALUE_RANGE, list_of(render, bounds, COUNT(bounds)));

    /* Unsigned, as the distance between two 64-bit integers needs all 64 bits. */
    uint64_t count = 0;
    if (step > 0 && start < stop)
        count = ((uint64_t)stop - (uint64_t)start - 1) / (uint64_t)step + 1;
    if (step < 0 && start > stop)
        count = ((uint64_t)start - (uint64_t)stop - 1) / -(uint64_t)step + 1;

    range.length = (uint32_t)min_size(count, UINT32_MAX);
    return range;
}

Value generator_value(Render *render, Value list) {
    return value_as(VALUE_GENERATOR, list_of(render, &list, 1));
}

Value sequence_at(Value sequence, size_t index) {
    if (sequence.kind != VALUE_RANGE) return sequence.items[index];

    uint64_t start = (uint64_t)sequence.items[0].integer;
    uint64_t step = (uint64_t)sequence.items[2].integer;
    return int_value((int64_t)(start + index * step));
}

bool value_is_iterable(Value value) {
    return value_has_length(value) || value.kind == VALUE_GENERATOR;
}

Iterator iterator_over(Render *render, Value iterable) {
    if (!value_is_iterable(iterable))
        render_fail(render, "'%s' object is not iterable", value_type(iterable));

    return (Iterator){.source = iterable.kind == VALUE_UNDEFINED ? EMPTY_LIST : iterable};
}

static bool generator_next(Render *render, Value *rest, Value *item) {
    if (rest->length == 0) return false;

    *item = rest->items[0];
    rest->items++;
    rest->length--;
    render->changes++;
    return true;
}

bool iterator_next(Render *render, Iterator *iterator, Value *item) {
    const Value *source = &iterator->source;
    render_spend(render, 1);

    if (source->kind == VALUE_GENERATOR) return generator_next(render, source->items, item);
    if (iterator->position == source->length) return false;

    if (source->kind == VALUE_STRING) {
        Text rest = text_after(value_text(*source), iterator->position);
        rest.length = utf8_decode(rest).length;
        iterator->position += rest.length;
        *item = value_as(VALUE_STRING, string_part(*source, rest));
    } else if (source->kind == VALUE_DICT) {
        *item = dict_key_at(*source, iterator->position++);
    } else {
        *item = sequence_at(*source, iterator->position++);
    }
    return true;
}

Value list_from(Render *render, Value iterable) {
    if (value_is_list_or_tuple(iterable) || value_is_view(iterable))
        return value_as(VALUE_LIST, iterable);

    Value list = EMPTY_LIST;
    Iterator iterator = iterator_over(render, iterable);
    for (Value item; iterator_next(render, &iterator, &item);) list_append(render, &list, item);
    return list;
}
