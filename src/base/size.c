#include "base/size.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct Unit {
    const char *name;
    double factor;
} Unit;

static const Unit size_units[] = {
    {"B", 1},        {"K", 0x1p10},   {"Ki", 0x1p10},  {"KiB", 0x1p10}, {"KB", 1e3},
    {"M", 0x1p20},   {"Mi", 0x1p20},  {"MiB", 0x1p20}, {"MB", 1e6},     {"G", 0x1p30},
    {"Gi", 0x1p30},  {"GiB", 0x1p30}, {"GB", 1e9},     {"T", 0x1p40},   {"Ti", 0x1p40},
    {"TiB", 0x1p40}, {"TB", 1e12},
};

static const Unit count_units[] = {
    {"", 1}, {"k", 1e3}, {"K", 0x1p10}, {"m", 1e6}, {"M", 0x1p20},
};

/* Reads plain decimal digits only: strtod alone would also take signs, hex and "inf". */
static const char *read_decimal(const char *text, double *value) {
    char digits[40] = {0};
    size_t length = strspn(text, "0123456789.");
    if (length == 0 || length >= sizeof digits) return NULL;
    memcpy(digits, text, length);

    char *end = NULL;
    *value = strtod(digits, &end);
    if (*end != '\0') return NULL;
    return text + length + strspn(text + length, " ");
}

bool size_parse(const char *text, size_t *bytes, Error *err) {
    double value = 0;
    const char *unit = read_decimal(text, &value);
    if (!unit) return fail_as(err, ERROR_USAGE, "'%s' is not a size; write it like 6GiB", text);
    if (!*unit)
        return fail_as(err, ERROR_USAGE, "'%s' is ambiguous; add a unit: B, MiB, GiB or GB", text);

    for (size_t i = 0; i < COUNT(size_units); i++) {
        if (strcasecmp(unit, size_units[i].name) != 0) continue;

        double exact = round(value * size_units[i].factor);
        if (exact >= 0x1p63) return fail_as(err, ERROR_USAGE, "'%s' is too large", text);
        *bytes = (size_t)exact;
        return true;
    }
    return fail_as(err, ERROR_USAGE, "'%s' has an unknown unit; use B, MiB, GiB or GB", text);
}

bool count_parse(const char *text, uint32_t *count, Error *err) {
    double value = 0;
    const char *unit = read_decimal(text, &value);

    for (size_t i = 0; unit && i < COUNT(count_units); i++) {
        if (strcmp(unit, count_units[i].name) != 0) continue;

        double exact = value * count_units[i].factor;
        if (exact > INT32_MAX) return fail_as(err, ERROR_USAGE, "'%s' is too large", text);
        if (fabs(exact - round(exact)) > 1e-6) break;
        *count = (uint32_t)round(exact);
        return true;
    }
    return fail_as(err, ERROR_USAGE, "'%s' is not a whole number; write it like 4096 or 32K", text);
}

SizeText size_text(size_t bytes) {
    SizeText out;
    double value = (double)bytes;

    if (bytes >= GIB)
        snprintf(out.text, sizeof out.text, "%.2f GiB", value / 0x1p30);
    else if (bytes >= MIB)
        snprintf(out.text, sizeof out.text, "%.1f MiB", value / 0x1p20);
    else if (bytes >= KIB)
        snprintf(out.text, sizeof out.text, "%.1f KiB", value / 0x1p10);
    else
        snprintf(out.text, sizeof out.text, "%zu B", bytes);
    return out;
}

SizeText count_text(size_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%zu", count);

    SizeText out = {0};
    size_t at = 0;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0) out.text[at++] = ',';
        out.text[at++] = digits[i];
    }
    return out;
}
