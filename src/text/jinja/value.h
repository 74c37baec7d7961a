/* value.h: Python's values, as far as a template can see them.
 * They are passed by copy. A result stays valid until the running statement ends (see heap.h). */
#ifndef SNUG_TEXT_JINJA_VALUE_H
#define SNUG_TEXT_JINJA_VALUE_H

#include "base/size.h"
#include "base/text.h"

typedef struct Block Block;
typedef struct Builtin Builtin;
typedef struct Node Node;
typedef struct Render Render;

typedef enum ValueKind {
    VALUE_ABSENT,    /* An argument left out, or the end of an iteration. No template sees it. */
    VALUE_UNDEFINED, /* `bytes` is the missing name. */
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_KEYS, /* This and the next two are the views of a dict. */
    VALUE_VALUES,
    VALUE_ITEMS,
    VALUE_DICT,      /* `items` holds key, value, key, value; `length` counts pairs. */
    VALUE_RANGE,     /* `items` holds start, stop and step. */
    VALUE_GENERATOR, /* `items` holds the list of what has not been taken yet. */
    VALUE_NAMESPACE, /* `items` holds the dict of attributes. */
    VALUE_LOOP,      /* `length` is the serial number of the loop. */
    VALUE_MACRO,     /* `length` is the serial number of the scope that defined it. */
    VALUE_FUNCTION,
    VALUE_METHOD, /* `items` holds the object and the function. */
} ValueKind;

typedef enum ValueTrait {
    TRAIT_PLAIN,
    TRAIT_SAFE,      /* A string marked by `safe`, which escapes what is added to it. */
    TRAIT_GROUP,     /* A tuple from `groupby`, whose two items have names. */
    TRAIT_EXPLAINED, /* Undefined, and `bytes` is the whole message. */
    TRAIT_FORBIDDEN, /* Undefined, as the method of that name would change its object. */
} ValueTrait;

typedef struct Value {
    uint8_t kind;
    uint8_t trait;
    uint8_t missing_from; /* Undefined: the kind of the object that was searched, if any. */
    uint32_t length;
    union {
        int64_t integer;
        double real;
        const char *bytes;
        struct Value *items;
        const Node *macro;
        const Builtin *function;
    };
    Block *owner; /* NULL for what outlives the rendering, such as the text of a message. */
} Value;

#define ABSENT ((Value){.kind = VALUE_ABSENT})
#define NONE ((Value){.kind = VALUE_NONE})
#define EMPTY_LIST ((Value){.kind = VALUE_LIST})
#define EMPTY_DICT ((Value){.kind = VALUE_DICT})

static inline Value bool_value(bool truth) {
    return (Value){.kind = VALUE_BOOL, .integer = truth};
}

static inline Value int_value(int64_t integer) {
    return (Value){.kind = VALUE_INT, .integer = integer};
}

static inline Value float_value(double real) {
    return (Value){.kind = VALUE_FLOAT, .real = real};
}

/* Borrows text that outlives the rendering. */
static inline Value string_value(Text text) {
    return (Value){.kind = VALUE_STRING, .length = (uint32_t)text.length, .bytes = text.data};
}

static inline Value literal_value(const char *string) {
    return string_value(text_of(string));
}

static inline Text value_text(Value string) {
    return (Text){string.bytes, string.length};
}

/* The same contents under another name, such as a list as a tuple. */
static inline Value value_as(ValueKind kind, Value value) {
    value.kind = kind;
    value.trait = TRAIT_PLAIN;
    return value;
}

/* As in Python, a bool is an integer. */
static inline bool value_is_integer(Value value) {
    return value.kind == VALUE_INT || value.kind == VALUE_BOOL;
}

static inline bool value_is_number(Value value) {
    return value_is_integer(value) || value.kind == VALUE_FLOAT;
}

static inline bool value_is_list_or_tuple(Value value) {
    return value.kind == VALUE_LIST || value.kind == VALUE_TUPLE;
}

static inline bool value_is_view(Value value) {
    return value.kind == VALUE_KEYS || value.kind == VALUE_VALUES || value.kind == VALUE_ITEMS;
}

/* For an argument whose default is None. */
static inline bool value_is_given(Value argument) {
    return argument.kind != VALUE_ABSENT && argument.kind != VALUE_NONE;
}

static inline Value value_or(Value argument, Value fallback) {
    return argument.kind == VALUE_ABSENT ? fallback : argument;
}

/* Python's name for the type. */
const char *value_type(Value value);

bool value_is_true(Value value);
bool value_has_length(Value value);
size_t value_length(Render *render, Value value);

/* These raise for a value of another type. */
int64_t value_expect_integer(Render *render, Value value);
double value_expect_number(Render *render, Value value);
Text value_expect_string(Render *render, Value value);

/* An integer argument with a default. */
int64_t value_integer_or(Render *render, Value argument, int64_t fallback);

/* What looking for `name` in `object` gives when it is not there. A variable has no object. */
Value undefined_value(Value object, Value name);
Value undefined_because(const char *message);

/* Raises the error that an undefined value carries. */
void value_expect_defined(Render *render, Value value);

#endif
