/* regex.h: the regular part of ECMA-262's expressions, as a nondeterministic automaton. */
#ifndef SNUG_TEXT_GRAMMAR_REGEX_H
#define SNUG_TEXT_GRAMMAR_REGEX_H

#include "base/size.h"
#include "base/text.h"

#define CODE_MAX 0x10FFFF

#define NFA_STATES_MAX 4096
#define NFA_RANGES_MAX 8192
#define NFA_PARTS_MAX 16
#define NO_STATE UINT16_MAX

typedef struct CodeRange {
    uint32_t low;
    uint32_t high;
} CodeRange;

typedef enum NfaKind {
    NFA_EMPTY,
    NFA_SET,
    NFA_AT_START,
    NFA_AT_END
} NfaKind;

typedef struct NfaState {
    NfaKind kind;
    uint16_t next;
    uint16_t other; /* A second way on, from NFA_EMPTY. */
    uint16_t first_range;
    uint16_t range_count;
} NfaState;

/* A pattern, or a lookahead at its start. A text has to satisfy them all. */
typedef struct NfaPart {
    uint16_t start;
    uint16_t accept;
    bool negated;
} NfaPart;

/* Zero it. */
typedef struct Nfa {
    NfaState states[NFA_STATES_MAX];
    CodeRange ranges[NFA_RANGES_MAX];
    NfaPart parts[NFA_PARTS_MAX];
    uint32_t state_count;
    uint32_t range_count;
    uint32_t part_count;
} Nfa;

/* -1 for any other character. */
static inline int hex_digit(uint32_t code) {
    if (code >= '0' && code <= '9') return (int)code - '0';
    return (code | 0x20) >= 'a' && (code | 0x20) <= 'f' ? (int)(code | 0x20) - 'a' + 10 : -1;
}

/* Returns NULL, or what stands in the way, and then the automaton is as it was. */
const char *nfa_add_pattern(Nfa *nfa, Text pattern);

#endif
