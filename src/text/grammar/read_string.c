/* A JSON string: well-formed UTF-8, and escapes that stand for whole characters. */
#include "text/grammar/machine.h"

#define ASTRAL_FIRST 0x10000
#define HIGH_SURROGATE_FIRST 0xD800
#define HIGH_SURROGATE_LAST 0xDBFF
#define SURROGATE_BITS 10

typedef enum StringPhase {
    STRING_BEFORE,
    STRING_BETWEEN_CHARACTERS,
    STRING_UTF8,
    STRING_ESCAPE,
    STRING_HEX,
    STRING_LOW_SURROGATE, /* In its "\ud", or the digit after that. */
} StringPhase;

typedef struct Reader {
    const Grammar *grammar;
    const StringRule *rule;
    Frame *frame;
} Reader;

static bool may_take(Reader reader, CodeRange codes) {
    return string_may_take(reader.grammar, reader.rule, reader.frame->place, codes);
}

static bool take_character(Reader reader, uint32_t code) {
    Frame *frame = reader.frame;
    frame->phase = STRING_BETWEEN_CHARACTERS;
    frame->code = frame->count = frame->bits_left = frame->utf8_length = 0;

    if (reader.rule->excluded.count > 0) frame->hash = string_hash(frame->hash, code);
    frame->place = string_after(reader.grammar, reader.rule, frame->place, code);
    return string_is_viable(reader.grammar, reader.rule, frame->place);
}

/* Returns what the character may still become. */
static CodeRange add_bits(Frame *frame, uint32_t value, uint8_t bit_count) {
    frame->bits_left -= bit_count;
    frame->code |= value << frame->bits_left;
    return (CodeRange){frame->code, frame->code + (1U << frame->bits_left) - 1};
}

static bool take_utf8_bits(Reader reader, uint32_t value, uint8_t bit_count) {
    static const uint32_t least_by_length[] = {0, 0, 0x80, 0x800, ASTRAL_FIRST};
    Frame *frame = reader.frame;

    CodeRange codes = add_bits(frame, value, bit_count);
    codes.low = max_u32(codes.low, least_by_length[frame->utf8_length]);
    codes.high = min_u32(codes.high, CODE_MAX);

    return may_take(reader, codes) && (frame->bits_left > 0 || take_character(reader, frame->code));
}

static bool take_utf8_lead(Reader reader, Symbol byte) {
    if (byte < 0xC0 || byte >= 0xF8) return false;

    Frame *frame = reader.frame;
    frame->phase = STRING_UTF8;
    frame->utf8_length = byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
    frame->bits_left = (uint8_t)(6 * (frame->utf8_length - 1));
    return take_utf8_bits(reader, byte & (0x7FU >> frame->utf8_length), 0);
}

/* The characters whose escapes start with one of these units. */
static CodeRange astral_codes(CodeRange units) {
    uint32_t low = max_u32(units.low, HIGH_SURROGATE_FIRST);
    uint32_t high = min_u32(units.high, HIGH_SURROGATE_LAST);
    if (low > high) return (CodeRange){1, 0};

    return (CodeRange){ASTRAL_FIRST + ((low - HIGH_SURROGATE_FIRST) << SURROGATE_BITS),
                       ASTRAL_FIRST + ((high + 1 - HIGH_SURROGATE_FIRST) << SURROGATE_BITS) - 1};
}

static bool take_hex(Reader reader, int digit) {
    Frame *frame = reader.frame;
    if (digit < 0) return false;

    CodeRange units = add_bits(frame, (uint32_t)digit, 4);
    if (may_take(reader, units)) return frame->bits_left > 0 || take_character(reader, frame->code);

    CodeRange astral = astral_codes(units);
    if (frame->bits_left == 0) {
        frame->phase = STRING_LOW_SURROGATE;
        frame->code = astral.low;
        frame->bits_left = SURROGATE_BITS;
    }
    return may_take(reader, astral);
}

static bool take_low_surrogate(Reader reader, Symbol byte) {
    Frame *frame = reader.frame;
    uint32_t at = frame->count++;
    if (at < 3) return at == 0 ? byte == '\\' : at == 1 ? byte == 'u' : hex_digit(byte) == 0xD;

    frame->phase = STRING_HEX;
    return hex_digit(byte) >= 0xC &&
           may_take(reader, add_bits(frame, (uint32_t)hex_digit(byte) - 0xC, 2));
}

static bool take_escape(Reader reader, Symbol byte) {
    static const char letters[] = "\"\\/bfnrt";
    static const char codes[] = "\"\\/\b\f\n\r\t";

    for (size_t i = 0; letters[i]; i++)
        if (byte == (Symbol)letters[i]) return take_character(reader, (uint32_t)codes[i]);

    reader.frame->phase = STRING_HEX;
    reader.frame->bits_left = 16;
    return byte == 'u';
}

static bool take_byte(Reader reader, Symbol byte) {
    switch ((StringPhase)reader.frame->phase) {
    case STRING_BEFORE: reader.frame->phase = STRING_BETWEEN_CHARACTERS; return byte == '"';
    case STRING_UTF8: return (byte & 0xC0) == 0x80 && take_utf8_bits(reader, byte & 0x3F, 6);
    case STRING_ESCAPE: return take_escape(reader, byte);
    case STRING_HEX: return take_hex(reader, hex_digit(byte));
    case STRING_LOW_SURROGATE: return take_low_surrogate(reader, byte);
    case STRING_BETWEEN_CHARACTERS: break;
    }

    if (byte >= 0x80) return take_utf8_lead(reader, byte);
    if (byte != '\\') return byte >= ' ' && take_character(reader, byte);

    reader.frame->phase = STRING_ESCAPE;
    return may_take(reader, (CodeRange){0, CODE_MAX});
}

static bool may_close(Reader reader) {
    const uint32_t *excluded = grammar_items(reader.grammar, reader.rule->excluded);
    for (uint32_t i = 0; i < reader.rule->excluded.count; i++)
        if (excluded[i] == reader.frame->hash) return false;

    return string_may_end(reader.grammar, reader.rule, reader.frame->place);
}

Reading read_string(const Grammar *grammar, const StringRule *rule, Frame *frame, Symbol symbol) {
    Reader reader = {grammar, rule, frame};

    if (symbol == '"' && frame->phase == STRING_BETWEEN_CHARACTERS)
        return may_close(reader) ? READING_ENDS : READING_REFUSED;
    return symbol <= UINT8_MAX && take_byte(reader, symbol) ? READING_GOES_ON : READING_REFUSED;
}

const StringRule *open_string(const Grammar *grammar, const Frame *frame) {
    const Node *node = &grammar->nodes[frame->node];
    return node->kind == KIND_STRING && frame->phase == STRING_BETWEEN_CHARACTERS ? &node->string
                                                                                  : NULL;
}
