#include "base/json_repair.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "base/size.h"

#define ESCAPE_BYTES ((size_t)6) /* \uXXXX */

static Text consume(JsonRepair *repair, size_t length) {
    Text piece = {repair->rest.data, min_size(length, repair->rest.length)};
    repair->rest = text_after(repair->rest, piece.length);
    return piece;
}

static Text replace(JsonRepair *repair, size_t length, const char *replacement) {
    consume(repair, length);
    return text_of(replacement);
}

/* The UTF-16 unit of a leading \uXXXX, or -1. */
static long escaped_unit(Text text) {
    if (text.length < ESCAPE_BYTES || !text_starts_with(text, text_of("\\u"))) return -1;

    char digits[5] = {0};
    for (size_t i = 0; i < 4; i++) {
        digits[i] = text.data[2 + i];
        if (!isxdigit((unsigned char)digits[i])) return -1;
    }
    return strtol(digits, NULL, 16);
}

static Text next_in_string(JsonRepair *repair) {
    char first = repair->rest.data[0];
    if (first == '"') repair->in_string = false;
    if (first != '\\') return consume(repair, 1);

    long unit = escaped_unit(repair->rest);
    if (unit < 0xD800 || unit > 0xDFFF) return consume(repair, 2);

    long following = escaped_unit(text_after(repair->rest, ESCAPE_BYTES));
    bool is_pair = unit < 0xDC00 && following >= 0xDC00 && following <= 0xDFFF;
    return is_pair ? consume(repair, 2 * ESCAPE_BYTES) : replace(repair, ESCAPE_BYTES, "\\ufffd");
}

static bool overflows_integer(Text number) {
    char digits[24] = {0};
    if (number.length >= sizeof digits) return true;
    memcpy(digits, number.data, number.length);

    errno = 0;
    (void)strtoll(digits, NULL, 10);
    return errno == ERANGE;
}

static Text next_number(JsonRepair *repair) {
    bool is_integer = true;
    size_t length = 1;

    for (; length < repair->rest.length; length++) {
        char c = repair->rest.data[length];
        if (isdigit((unsigned char)c)) continue;
        if (c != '.' && c != 'e' && c != 'E' && c != '+' && c != '-') break;
        is_integer = false;
    }

    Text number = consume(repair, length);
    repair->owes_fraction = is_integer && overflows_integer(number);
    return number;
}

static Text next_piece(JsonRepair *repair) {
    if (repair->owes_fraction) {
        repair->owes_fraction = false;
        return text_of(".0");
    }
    if (repair->rest.length == 0) return repair->rest;
    if (repair->in_string) return next_in_string(repair);

    if (text_starts_with(repair->rest, text_of("NaN"))) return replace(repair, 3, "null");
    if (text_starts_with(repair->rest, text_of("Infinity"))) return replace(repair, 8, "1e308");

    char first = repair->rest.data[0];
    if (first == '-' || isdigit((unsigned char)first)) return next_number(repair);

    repair->in_string = first == '"';
    return consume(repair, 1);
}

size_t json_repair_read(void *out, size_t capacity, void *repair) {
    JsonRepair *state = repair;
    size_t written = 0;

    while (written < capacity) {
        if (state->queued.length == 0) state->queued = next_piece(state);
        if (state->queued.length == 0) break;

        size_t length = min_size(state->queued.length, capacity - written);
        memcpy((char *)out + written, state->queued.data, length);
        state->queued = text_after(state->queued, length);
        written += length;
    }
    return written;
}
