#include "text/grammar/number.h"

#include <math.h>
#include <stdlib.h>

/* The shortest decimal that reads back as `value`, or else the next one below it. Rounding keeps
 * order, so no decimal up to that one is read as more than `value`. */
static Decimal decimal_up_to(double value) {
    if (fabs(value) >= 1e19) return value > 0 ? DECIMAL_MAX + 1 : -DECIMAL_MAX - 1;

    char text[48];
    int places = -1;
    do snprintf(text, sizeof text, "%.*f", ++places, value);
    while (places < DECIMAL_PLACES && strtod(text, NULL) != value);

    Decimal decimal = 0;
    for (const char *c = text; *c; c++)
        if (*c >= '0' && *c <= '9') decimal = decimal * 10 + (*c - '0');
    for (; places < DECIMAL_PLACES; places++) decimal *= 10;

    return (value < 0 ? -decimal : decimal) - (strtod(text, NULL) > value);
}

/* The most that sign * x may be, for it to stay within sign * bound. */
static Decimal limit(const json_t *bound, int sign, bool exclusive) {
    double value = sign * json_number_value(bound);
    Decimal below = exclusive ? decimal_up_to(nextafter(value, -INFINITY)) : DECIMAL_MAX;
    if (!json_is_integer(bound)) return exclusive ? below : decimal_up_to(value);

    Decimal exact = sign * DECIMAL_ONE * json_integer_value(bound) - exclusive;
    return exact < below ? exact : below;
}

void range_at_least(NumberRange *range, const json_t *bound, bool exclusive) {
    Decimal low = -limit(bound, -1, exclusive);
    if (low > range->low) range->low = low;
    range->has_bound = true;
}

void range_at_most(NumberRange *range, const json_t *bound, bool exclusive) {
    Decimal high = limit(bound, 1, exclusive);
    if (high < range->high) range->high = high;
    range->has_bound = true;
}

void range_multiple_of(NumberRange *range, uint64_t whole) {
    Decimal step = DECIMAL_ONE * whole;
    CHECK(step > 0 && range->step > 0);

    Decimal divisor = range->step;

    for (Decimal rest = step; rest != 0;) {
        Decimal next = divisor % rest;
        divisor = rest;
        rest = next;
    }

    /* With a step past every number, only 0 is left. */
    Decimal factor = step / divisor;
    range->step = range->step > DECIMAL_MAX / factor ? DECIMAL_MAX + 1 : range->step * factor;
}

bool range_meets(const NumberRange *range, Decimal low, Decimal high) {
    if (low < range->low) low = range->low;
    if (high > range->high) high = range->high;
    if (low > high || high - low >= range->step - 1) return low <= high;

    Decimal past = high % range->step;
    return high - (past < 0 ? past + range->step : past) >= low;
}

bool range_holds(const NumberRange *range, const json_t *number) {
    return range_is_any(range) ||
           range_meets(range, -limit(number, -1, false), -limit(number, -1, false));
}
