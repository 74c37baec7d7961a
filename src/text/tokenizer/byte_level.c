#include "text/tokenizer/byte_level.h"

#include "base/utf8.h"

/* Printable bytes stand for themselves. The others are numbered from U+0100, in three runs. */
enum {
    CODE_OF_NUL = 0x100,         /* 0x00 to 0x20 */
    CODE_OF_DELETE = 0x121,      /* 0x7F to 0xA0 */
    CODE_OF_SOFT_HYPHEN = 0x143, /* 0xAD */
};

static uint32_t code_of_byte(uint32_t byte) {
    if (byte <= 0x20) return CODE_OF_NUL + byte;
    if (byte >= 0x7F && byte <= 0xA0) return CODE_OF_DELETE + (byte - 0x7F);
    return byte == 0xAD ? CODE_OF_SOFT_HYPHEN : byte;
}

/* Meaningless for a character outside the alphabet. */
static uint8_t byte_of_code(uint32_t code) {
    if (code == CODE_OF_SOFT_HYPHEN) return 0xAD;
    if (code >= CODE_OF_DELETE) return (uint8_t)(0x7F + (code - CODE_OF_DELETE));
    return (uint8_t)(code >= CODE_OF_NUL ? code - CODE_OF_NUL : code);
}

void byte_level_spell(Text bytes, Buffer *out) {
    for (size_t i = 0; i < bytes.length; i++) {
        char character[UTF8_BYTES_MAX];
        size_t length = utf8_encode(code_of_byte((uint8_t)bytes.data[i]), character);
        buffer_add(out, (Text){character, length});
    }
}

static bool is_in_alphabet(Text spelling) {
    while (spelling.length > 0) {
        Utf8Char next = utf8_decode(spelling);
        if (code_of_byte(byte_of_code(next.code)) != next.code) return false;
        spelling = text_after(spelling, next.length);
    }
    return true;
}

void byte_level_decode(Text spelling, Buffer *out) {
    if (!is_in_alphabet(spelling)) {
        buffer_add(out, spelling);
        return;
    }

    while (spelling.length > 0) {
        Utf8Char next = utf8_decode(spelling);
        buffer_add_char(out, (char)byte_of_code(next.code));
        spelling = text_after(spelling, next.length);
    }
}
