/* number.h: bounds on numbers, in exact decimal arithmetic. */
#ifndef SNUG_TEXT_GRAMMAR_NUMBER_H
#define SNUG_TEXT_GRAMMAR_NUMBER_H

#include "base/json.h"

/* Up to 19 digits before the point and 18 after it, in units of the last. */
__extension__ typedef __int128 Decimal;

#define DECIMAL_PLACES 18
#define DECIMAL_ONE ((Decimal)1000000000000000000)
#define DECIMAL_MAX (DECIMAL_ONE * DECIMAL_ONE * 10 - 1)

typedef struct NumberRange {
    Decimal low;
    Decimal high;
    Decimal step;   /* Every value is a multiple. */
    bool has_bound; /* Even one past DECIMAL_MAX, which an exponent could cross. */
} NumberRange;

#define NUMBER_RANGE_ANY ((NumberRange){-DECIMAL_MAX, DECIMAL_MAX, 1, false})

/* These narrow a range. `bound` is a JSON number. */
void range_at_least(NumberRange *range, const json_t *bound, bool exclusive);
void range_at_most(NumberRange *range, const json_t *bound, bool exclusive);
void range_multiple_of(NumberRange *range, uint64_t whole);

/* Whether it has a value from `low` to `high`. */
bool range_meets(const NumberRange *range, Decimal low, Decimal high);

bool range_holds(const NumberRange *range, const json_t *number);

static inline bool range_is_any(const NumberRange *range) {
    return !range->has_bound && range->step == 1;
}

#endif
