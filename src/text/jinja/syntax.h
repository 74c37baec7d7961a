/* syntax.h: a compiled template. Rendering never changes it. */
#ifndef SNUG_TEXT_JINJA_SYNTAX_H
#define SNUG_TEXT_JINJA_SYNTAX_H

#include "text/jinja/jinja.h"
#include "text/jinja/value.h"

/* The arguments of a "%.*s" that quotes the template or its input in a message. */
#define QUOTED(text) (int)min_size((text).length, 200), (text).data

typedef enum Operator {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_MODULO,
    OPERATOR_POWER,
    OPERATOR_CONCATENATE,
    OPERATOR_EQUAL,
    OPERATOR_NOT_EQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_EQUAL,
    OPERATOR_IN,
    OPERATOR_NOT_IN,
    OPERATOR_AND,
    OPERATOR_OR,
} Operator;

/* Each comment shows the syntax, with the fields of Node in the places they fill. */
typedef enum NodeKind {
    NODE_CONSTANT,    /* value */
    NODE_NAME,        /* symbol, spelled as in value */
    NODE_LIST,        /* [items] */
    NODE_TUPLE,       /* (items) */
    NODE_DICT,        /* {items}, each a NODE_PAIR */
    NODE_ATTRIBUTE,   /* left.value */
    NODE_ITEM,        /* left[right] */
    NODE_SLICE,       /* left[items], of which there are three */
    NODE_CALL,        /* left(items) */
    NODE_FILTER,      /* left | value(items); in a block's tag the first has no left */
    NODE_TEST,        /* left is value(items) */
    NODE_NOT,         /* not left */
    NODE_SIGN,        /* op left */
    NODE_ARITHMETIC,  /* left op right */
    NODE_LOGIC,       /* left op right */
    NODE_COMPARISON,  /* left items, each a NODE_OPERAND */
    NODE_CONDITIONAL, /* left if condition else right */

    NODE_PAIR,           /* left: right, or left = right */
    NODE_OPERAND,        /* op right */
    NODE_KEYWORD,        /* value = right */
    NODE_SPREAD,         /* *right */
    NODE_SPREAD_KEYWORD, /* **right */
    NODE_BRANCH,         /* if or elif condition: body */

    /* An expression can also stand as a statement, and is then printed. */
    NODE_IF,           /* items, each a NODE_BRANCH, else: otherwise */
    NODE_FOR,          /* for left in right if condition: body, else: otherwise */
    NODE_SET,          /* set left = right */
    NODE_SET_BLOCK,    /* set left | right: body */
    NODE_FILTER_BLOCK, /* filter right: body */
    NODE_WITH,         /* with items, each a NODE_PAIR: body */
    NODE_MACRO,        /* macro left(items), each a NODE_PAIR: body */
    NODE_CALL_BLOCK,   /* call(items) right: body */
    NODE_BREAK,
    NODE_CONTINUE,
} NodeKind;

typedef enum NodeFlag {
    FLAG_TAKES_CALLER = 1 << 0, /* These three: a macro that reads the variable of that name. */
    FLAG_TAKES_VARARGS = 1 << 1,
    FLAG_TAKES_KWARGS = 1 << 2,
    FLAG_RECURSIVE = 1 << 3,     /* A loop. */
    FLAG_HIDES_CONTEXT = 1 << 4, /* A name that is undefined until the template sets it. */
} NodeFlag;

struct Node {
    uint8_t kind;
    uint8_t op;
    uint8_t flags;
    uint32_t line;
    uint32_t symbol;

    Value value;
    const Builtin *builtin; /* A filter or test, where there is one of that name. */

    Node *left;
    Node *right;
    Node *condition;
    Node *items; /* These three are lists. */
    Node *body;
    Node *otherwise;
    Node *next;
};

/* Variables are numbered, and those that the interpreter binds itself come first. */
enum {
    SYMBOL_CALLER,
    SYMBOL_VARARGS,
    SYMBOL_KWARGS,
    SYMBOL_LOOP,
};

typedef struct Symbol {
    Text name;
    uint32_t number;
    const struct Symbol *next;
} Symbol;

struct JinjaTemplate {
    Node *body;
    const Symbol *symbols;
    uint32_t symbol_count;
};

#endif
