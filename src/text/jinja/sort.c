/* sort.c: a merge sort, since qsort is not stable and may call malloc. */
#include "text/jinja/collection.h"
#include "text/jinja/operator.h"
#include "text/jinja/render.h"

typedef struct Sort {
    Render *render;
    const Value *keys;
    Operator goes_before;
    uint32_t *order;
    uint32_t *scratch;
} Sort;

static void sort_range(const Sort *sort, size_t start, size_t end) {
    if (end - start < 2) return;

    size_t middle = start + (end - start) / 2;
    sort_range(sort, start, middle);
    sort_range(sort, middle, end);

    const uint32_t *order = sort->order;
    for (size_t left = start, right = middle, out = start; out < end; out++) {
        bool takes_right =
            left == middle ||
            (right < end && value_compare(sort->render, sort->goes_before, sort->keys[order[right]],
                                          sort->keys[order[left]]));
        sort->scratch[out] = order[takes_right ? right++ : left++];
    }
    memcpy(sort->order + start, sort->scratch + start, (end - start) * sizeof(uint32_t));
}

Value list_sorted(Render *render, Value items, Value keys, bool descending) {
    size_t count = items.length;
    uint32_t *order = (uint32_t *)block_new(render, 2 * count * sizeof *order, false)->contents;
    for (uint32_t i = 0; i < count; i++) order[i] = i;

    Operator goes_before = descending ? OPERATOR_GREATER : OPERATOR_LESS;
    sort_range(&(Sort){render, keys.items, goes_before, order, order + count}, 0, count);

    Value sorted = list_with_room(render, count);
    for (size_t i = 0; i < count; i++) list_append(render, &sorted, items.items[order[i]]);
    return sorted;
}
