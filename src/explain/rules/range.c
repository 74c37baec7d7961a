#include "explain/rules/range.h"

#include <stdio.h>
#include <string.h>

/* Figures in a sum share a unit, so that they can be added by eye. */
static SizeText format(Range bytes, bool is_alone) {
    double largest = fmax(fabs(bytes.low), fabs(bytes.high));
    bool is_small = largest < 0.01 * GIB || (is_alone && largest < GIB);
    double unit = (double)(is_small ? MIB : GIB);
    int decimals = is_small ? 0 : 2;

    char low[12];
    char high[12];
    snprintf(low, sizeof low, "%.*f", decimals, bytes.low / unit);
    snprintf(high, sizeof high, "%.*f", decimals, bytes.high / unit);

    SizeText out;
    const char *name = is_small ? "MiB" : "GiB";
    if (strcmp(low, high) == 0)
        snprintf(out.text, sizeof out.text, "%s %s", low, name);
    else
        snprintf(out.text, sizeof out.text, "%s to %s %s", low, high, name);
    return out;
}

SizeText bytes_text(double bytes) {
    return format(range_of(bytes), true);
}

SizeText range_text(Range bytes) {
    return format(bytes, false);
}
