#include "base/utf8.h"

static Utf8Char broken(Utf8Status status, uint32_t length) {
    return (Utf8Char){status, 0xFFFD, length};
}

Utf8Char utf8_decode(Text text) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    uint8_t lead = bytes[0];
    if (lead < 0x80) return (Utf8Char){UTF8_VALID, lead, 1};
    if (lead < 0xC2 || lead > 0xF4) return broken(UTF8_INVALID, 1);

    uint32_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    uint32_t code = lead & (0x7FU >> length);

    /* The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF. */
    uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;

    for (uint32_t i = 1; i < length; i++) {
        if (i == text.length) return broken(UTF8_UNFINISHED, i);
        if (bytes[i] < low || bytes[i] > high) return broken(UTF8_INVALID, i);

        code = code << 6 | (bytes[i] & 0x3FU);
        low = 0x80;
        high = 0xBF;
    }
    return (Utf8Char){UTF8_VALID, code, length};
}

size_t utf8_encode(uint32_t code, char out[UTF8_BYTES_MAX]) {
    static const uint8_t lead_marks[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;

    for (size_t i = length - 1; i > 0; i--) {
        out[i] = (char)(0x80 | (code & 0x3F));
        code >>= 6;
    }
    out[0] = (char)(lead_marks[length] | code);
    return length;
}

void utf8_append(Buffer *out, uint32_t code) {
    char bytes[UTF8_BYTES_MAX];
    buffer_add(out, (Text){bytes, utf8_encode(code, bytes)});
}

bool utf8_is_valid(Text text) {
    while (text.length > 0) {
        Utf8Char next = utf8_decode(text);
        if (next.status != UTF8_VALID) return false;
        text = text_after(text, next.length);
    }
    return true;
}

size_t utf8_count(Text text) {
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++) count += ((uint8_t)text.data[i] & 0xC0) != 0x80;
    return count;
}

bool utf8_skip_mark(Text *start, Error *err) {
    if (text_starts_with(*start, text_of("\xFF\xFE")) ||
        text_starts_with(*start, text_of("\xFE\xFF")))
        return fail(err, "it is in UTF-16; save it as UTF-8");

    Text mark = text_of("\xEF\xBB\xBF");
    if (text_starts_with(*start, mark)) *start = text_after(*start, mark.length);
    return true;
}
