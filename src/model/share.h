/* share.h: what one tensor-parallel rank holds of something that its group divides.
 * No rank is given more than the first, and the last ones may be given nothing. */
#ifndef SNUG_MODEL_SHARE_H
#define SNUG_MODEL_SHARE_H

#include "base/size.h"

typedef struct Share {
    uint32_t index;
    uint32_t count;
} Share;

#define SHARE_WHOLE ((Share){0, 1})

/* Consecutive heads, experts, rows or columns. */
typedef struct Slice {
    uint32_t first;
    uint32_t count;
    uint32_t period; /* Unless 0, it comes again at this distance, up to the end of the whole. */
} Slice;

/* Of `size` things, which are cut only after whole units. */
static inline Slice share_slice(Share share, uint32_t size, uint32_t unit) {
    size_t most = divide_up(divide_up(size, unit), share.count) * unit;
    uint32_t first = (uint32_t)min_size(share.index * most, size);
    return (Slice){.first = first, .count = (uint32_t)min_size(most, size - first)};
}

/* From heads to their dimensions. */
static inline Slice slice_times(Slice slice, uint32_t factor) {
    return (Slice){slice.first * factor, slice.count * factor, slice.period * factor};
}

static inline uint32_t slice_repeats(Slice slice, uint32_t size) {
    return slice.period > 0 ? (uint32_t)divide_up(size - slice.first, slice.period) : 1;
}

static inline uint32_t slice_total(Slice slice, uint32_t size) {
    return slice.count * slice_repeats(slice, size);
}

/* Out to the edges of the blocks that it touches. */
static inline Slice slice_widened(Slice slice, uint32_t size, uint32_t block) {
    uint32_t first = slice.first - slice.first % block;
    uint32_t end = (uint32_t)min_size(round_up(slice.first + slice.count, block), size);
    return (Slice){first, end - first, slice.period};
}

#endif
