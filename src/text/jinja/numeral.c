#include "text/jinja/numeral.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "text/jinja/unicode.h"

#define FLOAT_NUMERAL_BYTES 400

static bool has_digit_at(Text text, size_t at, uint32_t base) {
    return at < text.length && unicode_digit_value((uint8_t)text.data[at]) < base;
}

size_t numeral_digits_length(Text text, uint32_t base) {
    size_t length = 0;

    while (has_digit_at(text, length, base)) {
        length++;
        if (has_digit_at(text, length + 1, base) && text.data[length] == '_') length++;
    }
    return length;
}

size_t numeral_exponent_length(Text text) {
    if (text.length < 2 || (text.data[0] != 'e' && text.data[0] != 'E')) return 0;

    size_t start = text.data[1] == '+' || text.data[1] == '-' ? 2 : 1;
    size_t digits = numeral_digits_length(text_after(text, start), 10);
    return digits > 0 ? start + digits : 0;
}

static uint32_t base_of_letter(char letter) {
    if (letter == 'x' || letter == 'X') return 16;
    if (letter == 'o' || letter == 'O') return 8;
    return letter == 'b' || letter == 'B' ? 2 : 0;
}

uint32_t numeral_take_base(Text *text, uint32_t base) {
    uint32_t named = text->length > 2 && text->data[0] == '0' ? base_of_letter(text->data[1]) : 0;

    if (named != 0 && (base == 0 || base == named)) {
        *text = text_after(*text, text->data[2] == '_' ? 3 : 2);
        return named;
    }
    return base == 0 ? 10 : base;
}

bool numeral_read_integer(Text digits, uint32_t base, int64_t *integer) {
    *integer = 0;

    for (size_t i = 0; i < digits.length; i++) {
        if (digits.data[i] == '_') continue;

        uint32_t digit = unicode_digit_value((uint8_t)digits.data[i]);
        if (__builtin_mul_overflow(*integer, base, integer)) return false;
        if (__builtin_add_overflow(*integer, digit, integer)) return false;
    }
    return true;
}

bool numeral_read_float(Text numeral, double *real) {
    char storage[FLOAT_NUMERAL_BYTES];
    Buffer plain = buffer_over(storage, sizeof storage);

    for (size_t i = 0; i < numeral.length; i++)
        if (numeral.data[i] != '_') buffer_add_char(&plain, numeral.data[i]);

    *real = strtod(plain.data, NULL);
    return !plain.overflowed;
}

/* digits * 10^exponent. */
typedef struct Decimal {
    uint64_t digits;
    int exponent;
} Decimal;

static Decimal round_to_digits(double magnitude, int count) {
    char text[40];
    snprintf(text, sizeof text, "%.*e", count - 1, magnitude);

    Decimal decimal = {0};
    const char *c = text;
    for (; *c != 'e'; c++)
        if (*c != '.') decimal.digits = decimal.digits * 10 + (uint64_t)(*c - '0');

    decimal.exponent = (int)strtol(c + 1, NULL, 10) - (count - 1);
    return decimal;
}

static bool reads_back(Decimal decimal, double magnitude) {
    char text[40];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.digits, decimal.exponent);
    return strtod(text, NULL) == magnitude;
}

static Decimal shortest_decimal(double magnitude) {
    /* A normal number that needs fewer than DBL_DIG digits shows them followed by zeros. */
    for (int count = magnitude < DBL_MIN ? 1 : DBL_DIG; count < DBL_DECIMAL_DIG; count++) {
        Decimal decimal = round_to_digits(magnitude, count);
        if (reads_back(decimal, magnitude)) return decimal;

        /* At a power of two the gap above is the wider, so rounding up can work where the nearest
         * does not. */
        decimal.digits++;
        if (reads_back(decimal, magnitude)) return decimal;
    }
    return round_to_digits(magnitude, DBL_DECIMAL_DIG);
}

static void write_magnitude(Buffer *out, double magnitude) {
    static const char zeros[] = "0000000000000000";
    Decimal decimal = shortest_decimal(magnitude);

    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, decimal.digits);
    int point = count + decimal.exponent;
    while (count > 1 && digits[count - 1] == '0') digits[--count] = '\0';

    if (point > 16 || point < -3)
        buffer_format(out, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, point - 1);
    else if (point <= 0)
        buffer_format(out, "0.%.*s%s", -point, zeros, digits);
    else if (point >= count)
        buffer_format(out, "%s%.*s.0", digits, point - count, zeros);
    else
        buffer_format(out, "%.*s.%s", point, digits, digits + point);
}

FloatText numeral_float_text(double real) {
    if (isnan(real)) return (FloatText){"nan"};

    FloatText result;
    Buffer out = buffer_over(result.text, sizeof result.text);
    if (signbit(real)) buffer_add_char(&out, '-');

    if (isinf(real))
        buffer_add_string(&out, "inf");
    else
        write_magnitude(&out, fabs(real));
    return result;
}
