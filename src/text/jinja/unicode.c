#include "text/jinja/unicode.h"

#include <utf8proc.h>

#include "base/size.h"

#define CAPITAL_I_WITH_DOT 0x130
#define COMBINING_DOT 0x307
#define COMBINING_IOTA 0x345
#define SMALL_IOTA 0x3B9

typedef struct CodeRange {
    uint32_t first;
    uint32_t last;
} CodeRange;

static bool in_ranges(uint32_t code, const CodeRange *ranges, size_t count) {
    for (size_t i = 0; i < count && code >= ranges[i].first; i++)
        if (code <= ranges[i].last) return true;
    return false;
}

static bool in_categories(uint32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category((int32_t)code);
    return category >= first && category <= last;
}

uint32_t unicode_take_first(Text *text) {
    Utf8Char first = utf8_decode(*text);
    *text = text_after(*text, first.length);
    return first.code;
}

uint32_t unicode_take_last(Text *text) {
    size_t start = text->length - 1;
    while (start > 0 && ((uint8_t)text->data[start] & 0xC0) == 0x80) start--;

    uint32_t code = utf8_decode(text_after(*text, start)).code;
    text->length = start;
    return code;
}

Text unicode_skip_spaces(Text text) {
    for (Text rest = text; rest.length > 0 && unicode_is_space(unicode_take_first(&rest));)
        text = rest;
    return text;
}

Text unicode_drop_trailing_spaces(Text text) {
    for (Text rest = text; rest.length > 0 && unicode_is_space(unicode_take_last(&rest));)
        text = rest;
    return text;
}

bool unicode_is_space(uint32_t code) {
    static const CodeRange spaces[] = {{'\t', '\r'}, {0x1C, ' '}, {0x85, 0x85}};

    if (code < 0xA0) return in_ranges(code, spaces, COUNT(spaces));
    return in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool unicode_is_line_break(uint32_t code) {
    static const CodeRange breaks[] = {{'\n', '\r'}, {0x1C, 0x1E}, {0x85, 0x85}, {0x2028, 0x2029}};
    return in_ranges(code, breaks, COUNT(breaks));
}

bool unicode_is_letter(uint32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool unicode_is_decimal(uint32_t code) {
    return utf8proc_category((int32_t)code) == UTF8PROC_CATEGORY_ND;
}

/* utf8proc has no numeric types, so of the other digits only the raised and lowered are known. */
bool unicode_is_digit(uint32_t code) {
    static const CodeRange small[] = {
        {0xB2, 0xB3}, {0xB9, 0xB9}, {0x2070, 0x2070}, {0x2074, 0x2079}, {0x2080, 0x2089}};
    return unicode_is_decimal(code) || in_ranges(code, small, COUNT(small));
}

bool unicode_is_numeric(uint32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool unicode_is_alphanumeric(uint32_t code) {
    return unicode_is_letter(code) || unicode_is_numeric(code);
}

bool unicode_is_word(uint32_t code) {
    return code == '_' || unicode_is_alphanumeric(code);
}

bool unicode_is_ascii(uint32_t code) {
    return code < 0x80;
}

bool unicode_is_printable(uint32_t code) {
    return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool unicode_is_case_ignorable(uint32_t code) {
    static const CodeRange inside_words[] = {{'\'', '\''}, {'.', '.'},     {':', ':'},
                                             {0xB7, 0xB7}, {0x387, 0x387}, {0x2018, 0x2019}};

    switch (utf8proc_category((int32_t)code)) {
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_ME:
    case UTF8PROC_CATEGORY_CF:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_SK: return true;
    default: return in_ranges(code, inside_words, COUNT(inside_words));
    }
}

uint32_t unicode_digit_value(uint32_t code) {
    if (code >= '0' && code <= '9') return code - '0';
    if (code >= 'a' && code <= 'z') return code - 'a' + 10;
    if (code >= 'A' && code <= 'Z') return code - 'A' + 10;
    return 36;
}

LetterCase unicode_case_of(uint32_t code) {
    int32_t letter = (int32_t)code;
    utf8proc_category_t category = utf8proc_category(letter);

    if (category == UTF8PROC_CATEGORY_LT) return CASE_TITLE;
    if (category == UTF8PROC_CATEGORY_LU || utf8proc_tolower(letter) != letter) return CASE_UPPER;
    if (category == UTF8PROC_CATEGORY_LL || utf8proc_toupper(letter) != letter) return CASE_LOWER;
    return code == 0xAA || code == 0xBA ? CASE_LOWER : CASE_NONE; /* The ordinal indicators. */
}

static CaseMapping single(int32_t code) {
    return (CaseMapping){{code}, 1};
}

/* utf8proc maps case one to one, but its case folding spells out the letters that need several. */
static CaseMapping spell_out(int32_t letter) {
    CaseMapping folded = single(letter);
    if (utf8proc_category(letter) == UTF8PROC_CATEGORY_LU) return folded;

    int unused = 0;
    utf8proc_ssize_t count = utf8proc_decompose_char(letter, folded.codes, COUNT(folded.codes),
                                                     UTF8PROC_CASEFOLD, &unused);
    if (count < 2 || (size_t)count > COUNT(folded.codes)) return single(letter);

    folded.count = (size_t)count;
    return folded;
}

static CaseMapping to_upper(int32_t letter) {
    CaseMapping mapping = spell_out(letter);
    for (size_t i = 0; i < mapping.count; i++)
        mapping.codes[i] = utf8proc_toupper(mapping.codes[i]);
    return mapping;
}

static CaseMapping to_title(int32_t letter) {
    int32_t title = utf8proc_totitle(letter);
    CaseMapping mapping = spell_out(letter);
    if (mapping.count == 1 || unicode_case_of((uint32_t)title) == CASE_TITLE) return single(title);

    size_t first = unicode_case_of((uint32_t)mapping.codes[0]) == CASE_NONE ? 1 : 0;
    mapping.codes[first] = utf8proc_totitle(mapping.codes[first]);

    int32_t *last = &mapping.codes[mapping.count - 1];
    if (*last == SMALL_IOTA) *last = COMBINING_IOTA;
    return mapping;
}

CaseMapping unicode_to_case(uint32_t code, LetterCase wanted) {
    int32_t letter = (int32_t)code;

    if (wanted == CASE_UPPER) return to_upper(letter);
    if (wanted == CASE_TITLE) return to_title(letter);
    if (code == CAPITAL_I_WITH_DOT) return (CaseMapping){{'i', COMBINING_DOT}, 2};
    return single(utf8proc_tolower(letter));
}
