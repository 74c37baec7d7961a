/* machine.h: follows a grammar a byte at a time.
 *
 * Each way to read the text so far is a stack of frames, and stacks share their lower frames. A
 * byte is taken only if the text can still be finished, so no state is a dead end. A step leaves
 * earlier states as they are, and a walk over the vocabulary goes back to them for free. */
#ifndef SNUG_TEXT_GRAMMAR_MACHINE_H
#define SNUG_TEXT_GRAMMAR_MACHINE_H

#include "text/grammar/automaton.h"
#include "text/grammar/number.h"

/* A byte, the same with SYMBOL_SPECIAL when a special token spells it, or the end of the text. */
typedef uint32_t Symbol;
#define SYMBOL_SPECIAL 0x100U
#define SYMBOL_END 0x200U

#define NO_PARENT UINT32_MAX

/* The literals from `low` up to `high` begin with the `length` bytes that were read. */
typedef struct Candidates {
    uint32_t low;
    uint32_t high;
    uint32_t length;
} Candidates;

/* It has no padding, so frames compare as bytes. All but the first three start at zero. */
typedef struct Frame {
    uint32_t node;
    uint32_t parent; /* What goes on when this is done. */
    uint8_t nesting; /* Arrays and objects around it. */
    uint8_t phase;
    union {
        uint8_t blanks;
        uint8_t bits_left; /* Of a character. */
        uint8_t is_negative;
    };
    uint8_t utf8_length;
    uint32_t count; /* Items, properties, digits or matched bytes. */

    union {
        Decimal magnitude;
        Candidates candidates;
        uint32_t value; /* The node that comes after a key. */
        struct {
            StringPlace place;
            uint32_t code; /* The bits that an unfinished character has. */
            uint32_t hash;
        };
    };
} Frame;

static inline bool frames_equal(const void *a, const void *b, size_t count) {
    return memcmp(a, b, count * sizeof(Frame)) == 0;
}

/* The top frames, as a range of Machine.tops. It is empty once a byte was refused. */
typedef struct State {
    uint32_t first;
    uint32_t end;
    uint32_t parent_count;
} State;

/* When either array is full, readings are dropped; those that stay are as valid as before. */
typedef struct Machine {
    const Grammar *grammar;
    Frame *tops;
    uint32_t top_capacity;
    Frame *parents;
    uint32_t parent_capacity;
    State next;
    uint32_t unseen_nodes; /* No frame of `next` has this node or a later one. */
} Machine;

/* Overwrites the states that came from `state` before. */
State machine_step(Machine *machine, State state, Symbol symbol);

static inline bool state_is_alive(State state) {
    return state.end > state.first;
}

/* What a string or a number makes of a symbol. */
typedef enum Reading {
    READING_REFUSED,
    READING_GOES_ON,
    READING_ENDS,  /* With this symbol. */
    READING_ENDED, /* Before it. */
} Reading;

Reading read_string(const Grammar *grammar, const StringRule *rule, Frame *frame, Symbol symbol);
Reading read_number(const NumberRange *range, Frame *frame, Symbol symbol);

/* The rule of a frame that is between two characters of a string, or else NULL. */
const StringRule *open_string(const Grammar *grammar, const Frame *frame);

#endif
