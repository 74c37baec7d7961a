/* nodes.h: the inside of a Grammar. Parts name each other by index, so it is copied as it is. */
#ifndef SNUG_TEXT_GRAMMAR_NODES_H
#define SNUG_TEXT_GRAMMAR_NODES_H

#include "base/hash.h"
#include "text/grammar/grammar.h"

#define NESTING_MAX 64       /* Arrays and objects, one inside another. */
#define ALTERNATIVES_MAX 256 /* Readings of a text that are followed at once. */
#define UNBOUNDED UINT32_MAX

/* Every grammar starts with these. */
#define NODE_NEVER 0
#define NODE_END 1
#define NO_NODE UINT32_MAX

/* An array in the grammar's data. */
typedef struct List {
    uint32_t offset;
    uint32_t count;
} List;

/* Lists of them are sorted by text. */
typedef struct Literal {
    List text;
    uint32_t value; /* For a key, its property. Otherwise the node that follows, or NO_NODE. */
} Literal;

typedef struct Property {
    uint32_t value;
    uint32_t next_required; /* The first from this one on, or the count of properties. */
} Property;

typedef struct ObjectRule {
    List properties; /* In the order that they are written. */
    List keys;       /* Literals, with their quotes. */
    uint32_t other_key;
    uint32_t other_value;
} ObjectRule;

typedef struct ArrayRule {
    List prefix;
    uint32_t rest;
    uint32_t min;
    uint32_t max;
} ArrayRule;

typedef struct StringRule {
    uint32_t min;
    uint32_t max;
    List automaton; /* None or one. */
    List excluded;  /* The string_hash of each text that it may not be. */
} StringRule;

/* Anything, up to and with the marker. */
typedef struct UntilRule {
    List marker;
    uint32_t then;
    bool may_end; /* Without the marker. */
} UntilRule;

typedef enum NodeKind {
    KIND_ANY_OF,
    KIND_END,
    KIND_PAIR,
    KIND_BLANKS,
    KIND_UNTIL,
    KIND_MARKERS,  /* Literals that special tokens may spell. */
    KIND_LITERALS, /* One of `literals`. */
    KIND_OBJECT,
    KIND_ARRAY,
    KIND_STRING,
    KIND_NUMBER,
} NodeKind;

typedef struct Node {
    NodeKind kind;
    uint32_t nesting; /* The least that a text of it needs. Past NESTING_MAX when it has none. */
    uint32_t alternatives;

    union {
        List options;
        struct {
            uint32_t first;
            uint32_t then;
        };
        UntilRule until;
        List literals;
        List range; /* One NumberRange. */
        ObjectRule object;
        ArrayRule array;
        StringRule string;
    };
} Node;

struct Grammar {
    Node *nodes;
    uint32_t node_count;
    uint32_t root;
    uint8_t *data;
    uint32_t data_bytes;
};

static inline const void *grammar_items(const Grammar *grammar, List list) {
    return grammar->data + list.offset;
}

static inline Text grammar_text(const Grammar *grammar, List text) {
    return (Text){grammar_items(grammar, text), text.count};
}

static inline uint32_t array_item(const Grammar *grammar, const ArrayRule *rule, uint32_t index) {
    const uint32_t *prefix = grammar_items(grammar, rule->prefix);
    return index < rule->prefix.count ? prefix[index] : rule->rest;
}

/* Starts from 0, and takes a character at a time. */
static inline uint32_t string_hash(uint32_t hash, uint32_t code) {
    return (uint32_t)hash_mix((uint64_t)hash << 32 | code);
}

/* Bytewise, with a text before those that it begins. */
static inline int literal_order(Text a, Text b) {
    int order = memcmp(a.data, b.data, min_size(a.length, b.length));
    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

#endif
