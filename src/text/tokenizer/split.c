#include "text/tokenizer/split.h"

/* From here on, a match is whatever the step takes for a delimiter. */
static bool next_segment(Split *split, Segment *segment) {
    if (split->is_holding) {
        split->is_holding = false;
        *segment = split->held;
        return true;
    }

    if (!search_next(&split->search, segment)) return false;

    segment->is_match = segment->is_match != split->step->invert;
    return true;
}

static bool stay_together(SplitBehavior behavior, Segment left, Segment right) {
    switch (behavior) {
    case SPLIT_CONTIGUOUS: return left.is_match == right.is_match;
    case SPLIT_MERGED_WITH_PREVIOUS: return !left.is_match && right.is_match;
    case SPLIT_MERGED_WITH_NEXT: return left.is_match && !right.is_match;
    default: return false;
    }
}

bool split_next(Split *split, size_t *start, size_t *end) {
    SplitBehavior behavior = split->step->behavior;
    Segment last;

    do {
        if (!next_segment(split, &last)) return false;
    } while (behavior == SPLIT_REMOVED && last.is_match);

    *start = last.start;

    while (next_segment(split, &split->held)) {
        split->is_holding = !stay_together(behavior, last, split->held);
        if (split->is_holding) break;
        last = split->held;
    }

    *end = last.end;
    return true;
}
