#include "text/grammar/regex.h"

#include "base/utf8.h"

#define GROUP_DEPTH_MAX 32
#define SET_RANGES_MAX 64
#define REPEATS_UNBOUNDED UINT32_MAX

static const char too_large[] = "it is too large";
static const char malformed[] = "it is malformed";

/* The first problem sticks, and ends the text. */
typedef struct Parser {
    Nfa *nfa;
    Text rest;
    uint32_t depth;
    const char *problem;
} Parser;

/* Its last state leads nowhere yet. */
typedef struct Piece {
    uint16_t first;
    uint16_t last;
} Piece;

typedef struct CodeSet {
    CodeRange ranges[SET_RANGES_MAX];
    uint32_t count;
} CodeSet;

static const CodeSet every_code = {{{0, CODE_MAX}}, 1};
static const CodeSet digits = {{{'0', '9'}}, 1};
static const CodeSet word_codes = {{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}, 4};
static const CodeSet line_ends = {{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}, 3};
/* clang-format off */
static const CodeSet spaces = {{{'\t', '\r'}, {' ', ' '}, {0xA0, 0xA0}, {0x1680, 0x1680},
    {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000},
    {0xFEFF, 0xFEFF}}, 10};
/* clang-format on */

static void give_up(Parser *parser, const char *problem) {
    if (!parser->problem) parser->problem = problem;
    parser->rest.length = 0;
}

static bool sees(const Parser *parser, const char *text) {
    return text_starts_with(parser->rest, text_of(text));
}

static bool takes(Parser *parser, const char *text) {
    if (!sees(parser, text)) return false;
    parser->rest = text_after(parser->rest, strlen(text));
    return true;
}

static uint32_t take_code(Parser *parser) {
    if (parser->rest.length == 0) {
        give_up(parser, malformed);
        return 0;
    }
    Utf8Char next = utf8_decode(parser->rest);
    parser->rest = text_after(parser->rest, next.length);
    return next.code;
}

/* Sets of characters. */

static void add_range(Parser *parser, CodeSet *set, uint32_t low, uint32_t high) {
    if (set->count == SET_RANGES_MAX)
        give_up(parser, too_large);
    else
        set->ranges[set->count++] = (CodeRange){low, high};
}

static void add_set(Parser *parser, CodeSet *set, const CodeSet *added, bool negated) {
    for (uint32_t i = 0; !negated && i < added->count; i++)
        add_range(parser, set, added->ranges[i].low, added->ranges[i].high);

    for (uint32_t code = 0; negated && code <= CODE_MAX;) {
        CodeRange next = {CODE_MAX + 1, CODE_MAX + 1};
        for (uint32_t i = 0; i < added->count; i++)
            if (added->ranges[i].high >= code && added->ranges[i].low < next.low)
                next = added->ranges[i];

        if (next.low > code) add_range(parser, set, code, next.low - 1);
        code = next.high + 1;
    }
}

static bool takes_named_set(Parser *parser, CodeSet *set) {
    static const struct {
        const char *name;
        const char *opposite;
        const CodeSet *codes;
    } named[] = {{"\\d", "\\D", &digits}, {"\\w", "\\W", &word_codes}, {"\\s", "\\S", &spaces}};

    for (size_t i = 0; i < COUNT(named); i++) {
        bool negated = takes(parser, named[i].opposite);
        if (!negated && !takes(parser, named[i].name)) continue;

        add_set(parser, set, named[i].codes, negated);
        return true;
    }
    return false;
}

static uint32_t take_hex(Parser *parser, int digit_count) {
    uint32_t code = 0;

    while (digit_count-- > 0) {
        int digit = hex_digit(take_code(parser));
        if (digit < 0) give_up(parser, malformed);
        code = code * 16 + (uint32_t)digit % 16;
    }
    if (code >= 0xD800 && code <= 0xDFFF) give_up(parser, "it names a surrogate");
    return code;
}

static uint32_t take_character(Parser *parser) {
    static const char letters[] = "tnvfr";
    if (!takes(parser, "\\")) return take_code(parser);

    uint32_t code = take_code(parser);
    if (code == 'x' || code == 'u') return take_hex(parser, code == 'x' ? 2 : 4);

    for (uint32_t i = 0; letters[i]; i++)
        if (code == (uint32_t)letters[i]) return '\t' + i;

    if ((code >= '0' && code <= '9') || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z'))
        give_up(parser, "it has a back-reference, a word boundary or a Unicode property");
    return code;
}

static void take_class(Parser *parser, CodeSet *set) {
    bool negated = takes(parser, "^");
    CodeSet listed = {0};

    while (!parser->problem && !takes(parser, "]")) {
        if (takes_named_set(parser, &listed)) continue;

        uint32_t low = take_character(parser);
        bool is_dash = sees(parser, "-]") || sees(parser, "-\\w") || sees(parser, "-\\d") ||
                       sees(parser, "-\\s");
        uint32_t high = !is_dash && takes(parser, "-") ? take_character(parser) : low;

        if (high < low) give_up(parser, malformed);
        add_range(parser, &listed, low, high);
    }
    if (!parser->problem) add_set(parser, set, &listed, negated);
}

/* Pieces of the automaton. */

static Piece add_state(Parser *parser, NfaKind kind) {
    Nfa *nfa = parser->nfa;
    if (nfa->state_count == NFA_STATES_MAX) give_up(parser, too_large);
    if (parser->problem) return (Piece){0};

    uint16_t index = (uint16_t)nfa->state_count++;
    nfa->states[index] = (NfaState){.kind = kind, .next = NO_STATE, .other = NO_STATE};
    return (Piece){index, index};
}

static Piece set_piece(Parser *parser, const CodeSet *set) {
    Nfa *nfa = parser->nfa;
    if (nfa->range_count + set->count > NFA_RANGES_MAX) give_up(parser, too_large);

    Piece piece = add_state(parser, NFA_SET);
    if (parser->problem) return piece;

    nfa->states[piece.first].first_range = (uint16_t)nfa->range_count;
    nfa->states[piece.first].range_count = (uint16_t)set->count;
    for (uint32_t i = 0; i < set->count; i++) nfa->ranges[nfa->range_count++] = set->ranges[i];
    return piece;
}

static Piece join(Parser *parser, Piece a, Piece b) {
    if (!parser->problem) parser->nfa->states[a.last].next = b.first;
    return (Piece){a.first, b.last};
}

/* A state that leads into `piece`, and also straight to `other`. */
static Piece fork_before(Parser *parser, Piece piece, uint16_t other) {
    Piece fork = add_state(parser, NFA_EMPTY);
    if (!parser->problem) parser->nfa->states[fork.first].other = other;
    return join(parser, fork, piece);
}

static Piece any_number_of(Parser *parser, Piece piece) {
    Piece end = add_state(parser, NFA_EMPTY);
    Piece loop = fork_before(parser, piece, end.first);

    join(parser, loop, loop);
    return (Piece){loop.first, end.last};
}

static Piece take_alternatives(Parser *parser);

static Piece take_group(Parser *parser) {
    if (++parser->depth > GROUP_DEPTH_MAX) give_up(parser, too_large);
    Piece piece = parser->problem ? (Piece){0} : take_alternatives(parser);

    parser->depth--;
    if (!takes(parser, ")")) give_up(parser, malformed);
    return piece;
}

static void skip_group_kind(Parser *parser) {
    bool looks_behind = sees(parser, "?<=") || sees(parser, "?<!");

    if (!looks_behind && (takes(parser, "?<") || takes(parser, "?P<"))) {
        while (!parser->problem && take_code(parser) != '>') continue;
    } else if (!takes(parser, "?:") && sees(parser, "?")) {
        give_up(parser, "it has flags, a lookbehind, or a lookahead that does not follow ^");
    }
}

static Piece take_atom(Parser *parser) {
    if (takes(parser, "^")) return add_state(parser, NFA_AT_START);
    if (takes(parser, "$")) return add_state(parser, NFA_AT_END);
    if (takes(parser, "(")) {
        skip_group_kind(parser);
        return take_group(parser);
    }
    if (sees(parser, "*") || sees(parser, "+") || sees(parser, "?")) give_up(parser, malformed);

    CodeSet set = {0};
    if (takes(parser, ".")) {
        add_set(parser, &set, &line_ends, true);
    } else if (takes(parser, "[")) {
        take_class(parser, &set);
    } else if (!takes_named_set(parser, &set)) {
        uint32_t code = take_character(parser);
        add_range(parser, &set, code, code);
    }
    return set_piece(parser, &set);
}

/* Leaves `count` as it is where there are no digits. */
static bool takes_count(Parser *parser, uint32_t *count) {
    size_t length = 0;

    for (; length < parser->rest.length; length++) {
        char digit = parser->rest.data[length];
        if (digit < '0' || digit > '9') break;
        *count = min_u32((length > 0 ? *count * 10 : 0) + (uint32_t)(digit - '0'), UINT16_MAX);
    }
    parser->rest = text_after(parser->rest, length);
    return length > 0;
}

static bool takes_quantifier(Parser *parser, uint32_t *min, uint32_t *max) {
    *min = sees(parser, "+");
    *max = sees(parser, "?") ? 1 : REPEATS_UNBOUNDED;
    if (takes(parser, "*") || takes(parser, "+") || takes(parser, "?")) return true;

    /* A brace that starts no count is a character. */
    Parser ahead = *parser;
    if (!takes(&ahead, "{") || !takes_count(&ahead, min)) return false;
    if (takes(&ahead, ","))
        takes_count(&ahead, max);
    else
        *max = *min;
    if (!takes(&ahead, "}")) return false;

    *parser = ahead;
    if (*max < *min) give_up(parser, malformed);
    return true;
}

/* Each copy of a repeated atom is parsed anew. */
static Piece take_repeated(Parser *parser) {
    Text atom = parser->rest;
    Piece copy = take_atom(parser);

    uint32_t min, max;
    if (!takes_quantifier(parser, &min, &max)) return copy;
    takes(parser, "?");

    Text after = parser->rest;
    Piece piece = add_state(parser, NFA_EMPTY);
    Piece end = add_state(parser, NFA_EMPTY);
    uint32_t copies = max == REPEATS_UNBOUNDED ? min + 1 : max;

    for (uint32_t i = 0; i < copies && !parser->problem; i++) {
        parser->rest = atom;
        if (i > 0) copy = take_atom(parser);

        if (i >= min && max == REPEATS_UNBOUNDED) copy = any_number_of(parser, copy);
        if (i >= min) copy = fork_before(parser, copy, end.first);
        piece = join(parser, piece, copy);
    }
    if (!parser->problem) parser->rest = after;
    return join(parser, piece, end);
}

static Piece take_sequence(Parser *parser) {
    Piece piece = add_state(parser, NFA_EMPTY);
    while (parser->rest.length > 0 && !sees(parser, "|") && !sees(parser, ")"))
        piece = join(parser, piece, take_repeated(parser));
    return piece;
}

static Piece take_alternatives(Parser *parser) {
    Piece end = add_state(parser, NFA_EMPTY);
    Piece piece = join(parser, take_sequence(parser), end);

    while (takes(parser, "|"))
        piece = fork_before(parser, join(parser, take_sequence(parser), end), piece.first);
    return piece;
}

static Piece anything(Parser *parser) {
    return any_number_of(parser, set_piece(parser, &every_code));
}

static void add_part(Parser *parser, Piece piece, bool negated) {
    Nfa *nfa = parser->nfa;
    piece = join(parser, piece, anything(parser));

    if (nfa->part_count == NFA_PARTS_MAX) give_up(parser, too_large);
    if (!parser->problem)
        nfa->parts[nfa->part_count++] = (NfaPart){piece.first, piece.last, negated};
}

static void take_pattern(Parser *parser) {
    if (!sees(parser, "^(?=") && !sees(parser, "^(?!")) {
        Piece before = anything(parser);
        add_part(parser, join(parser, before, take_alternatives(parser)), false);
        return;
    }

    takes(parser, "^");
    while (sees(parser, "(?=") || sees(parser, "(?!")) {
        bool negated = !takes(parser, "(?=") && takes(parser, "(?!");
        add_part(parser, take_group(parser), negated);
    }
    add_part(parser, take_sequence(parser), false);
    if (sees(parser, "|")) give_up(parser, "it has a lookahead in only one alternative");
}

const char *nfa_add_pattern(Nfa *nfa, Text pattern) {
    uint32_t state_count = nfa->state_count;
    uint32_t range_count = nfa->range_count;
    uint32_t part_count = nfa->part_count;

    Parser parser = {.nfa = nfa, .rest = pattern};
    if (pattern.length > NFA_STATES_MAX) give_up(&parser, too_large);
    take_pattern(&parser);
    if (parser.rest.length > 0) give_up(&parser, malformed);
    if (!parser.problem) return NULL;

    nfa->state_count = state_count;
    nfa->range_count = range_count;
    nfa->part_count = part_count;
    return parser.problem;
}
