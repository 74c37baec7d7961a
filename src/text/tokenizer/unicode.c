#include "text/tokenizer/unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "base/size.h"
#include "base/utf8.h"
#include "text/tokenizer/unicode_tables.h"

/* It looks like a trailing consonant but is a vowel, and utf8proc 2.8 composes it into nothing. */
#define HANGUL_O_YAE 0x11A7

static const CodeRange spaces[] = {
    {0x09, 0x0D},     {0x20, 0x20},     {0x85, 0x85},     {0xA0, 0xA0},     {0x1680, 0x1680},
    {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000},
};

/* The joiners and the enclosed letters, which are in \w though their categories are not. */
static const CodeRange other_word_characters[] = {
    {0x200C, 0x200D}, {0x24B6, 0x24E9}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189},
};

/* For any row that begins with a CodeRange. */
static int compare_to_range(const void *key, const void *row) {
    uint32_t code = *(const uint32_t *)key;
    const CodeRange *range = row;
    return code < range->first ? -1 : code > range->last;
}

static bool is_in(uint32_t code, const CodeRange *ranges, size_t count) {
    return code >= ranges[0].first &&
           bsearch(&code, ranges, count, sizeof *ranges, compare_to_range);
}

uint32_t unicode_stand_in(uint32_t code) {
    const StandIn *row =
        bsearch(&code, stand_ins, COUNT(stand_ins), sizeof *stand_ins, compare_to_range);
    return row ? row->code : code;
}

bool unicode_is_left_alone(uint32_t code) {
    return code == HANGUL_O_YAE || is_in(code, never_normalized, COUNT(never_normalized));
}

static Utf8Char last_character(Text text) {
    size_t start = text.length - 1;
    while (start > 0 && ((uint8_t)text.data[start] & 0xC0) == 0x80) start--;
    return utf8_decode(text_after(text, start));
}

size_t unicode_leading_space_bytes(Text text) {
    size_t bytes = 0;

    while (bytes < text.length) {
        Utf8Char next = utf8_decode(text_after(text, bytes));
        if (!is_in(next.code, spaces, COUNT(spaces))) break;
        bytes += next.length;
    }
    return bytes;
}

size_t unicode_trailing_space_bytes(Text text) {
    size_t bytes = 0;

    while (bytes < text.length) {
        Utf8Char last = last_character((Text){text.data, text.length - bytes});
        if (!is_in(last.code, spaces, COUNT(spaces))) break;
        bytes += last.length;
    }
    return bytes;
}

static bool is_word(uint32_t code) {
    utf8proc_category_t category = utf8proc_category((int32_t)unicode_stand_in(code));

    /* This span of categories is the letters, the marks, the digits and the letter numbers. */
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC ||
           is_in(code, other_word_characters, COUNT(other_word_characters));
}

bool unicode_starts_with_word(Text text) {
    return text.length > 0 && is_word(utf8_decode(text).code);
}

bool unicode_ends_with_word(Text text) {
    return text.length > 0 && is_word(last_character(text).code);
}
