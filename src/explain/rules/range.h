/* range.h: a quantity that is known to lie between two bounds.
 * Doubles hold any byte count exactly enough, may fall below zero, and cannot overflow. */
#ifndef SNUG_EXPLAIN_RULES_RANGE_H
#define SNUG_EXPLAIN_RULES_RANGE_H

#include <math.h>

#include "base/size.h"

typedef struct Range {
    double low;
    double expected;
    double high;
} Range;

static inline Range range_of(double value) {
    return (Range){value, value, value};
}

static inline Range range_add(Range a, Range b) {
    return (Range){a.low + b.low, a.expected + b.expected, a.high + b.high};
}

static inline Range range_subtract(Range a, Range b) {
    return (Range){a.low - b.high, a.expected - b.expected, a.high - b.low};
}

/* `factor` is not negative. */
static inline Range range_scale(Range a, double factor) {
    return (Range){a.low * factor, a.expected * factor, a.high * factor};
}

static inline Range range_min(Range a, Range b) {
    return (Range){fmin(a.low, b.low), fmin(a.expected, b.expected), fmin(a.high, b.high)};
}

static inline Range range_max(Range a, Range b) {
    return (Range){fmax(a.low, b.low), fmax(a.expected, b.expected), fmax(a.high, b.high)};
}

static inline Range range_not_negative(Range a) {
    return range_max(a, range_of(0));
}

/* Covers both, and expects what the first does. */
static inline Range range_widen(Range a, Range b) {
    return (Range){fmin(a.low, b.low), a.expected, fmax(a.high, b.high)};
}

/* "60.8 GiB", or "406 MiB". */
SizeText bytes_text(double bytes);

/* "1.2 to 3.4 GiB", or one figure where both bounds read the same. */
SizeText range_text(Range bytes);

#endif
