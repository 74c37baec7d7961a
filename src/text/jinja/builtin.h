/* builtin.h: filters, tests, methods and global functions, and how their arguments are bound. */
#ifndef SNUG_TEXT_JINJA_BUILTIN_H
#define SNUG_TEXT_JINJA_BUILTIN_H

#include "text/jinja/render.h"

#define BUILTIN_PARAMETERS_MAX 4

/* The name of a parameter that cannot be passed by keyword. */
#define UNNAMED ""

typedef struct Arguments {
    Value positional; /* A list. */
    Value keywords;   /* A dict. */
} Arguments;

#define NO_ARGUMENTS ((Arguments){EMPTY_LIST, EMPTY_DICT})

typedef struct Call {
    Render *render;
    int variant;
    Value self;                         /* What is filtered or tested, or a method's object. */
    Value args[BUILTIN_PARAMETERS_MAX]; /* By parameter. Absent when left out. */
    Arguments rest;                     /* All of them, for a variadic function. */
} Call;

struct Builtin {
    const char *name;
    Value (*run)(const Call *call); /* NULL for one that Python has and snug does not. */
    int variant;                    /* Tells apart the names that share a `run`. */

    bool mutates; /* The sandbox hides such a method. */
    bool variadic;
    uint8_t required;
    const char *parameters[BUILTIN_PARAMETERS_MAX];
};

typedef struct BuiltinTable {
    const Builtin *entries;
    size_t count;
} BuiltinTable;

extern const BuiltinTable JINJA_TEXT_FILTERS;
extern const BuiltinTable JINJA_VALUE_FILTERS;
extern const BuiltinTable JINJA_SEQUENCE_FILTERS;
extern const BuiltinTable JINJA_SORTING_FILTERS;
extern const BuiltinTable JINJA_TESTS;
extern const BuiltinTable JINJA_FUNCTIONS;
extern const BuiltinTable JINJA_STRING_METHODS;
extern const BuiltinTable JINJA_LIST_METHODS;
extern const BuiltinTable JINJA_TUPLE_METHODS;
extern const BuiltinTable JINJA_DICT_METHODS;
extern const BuiltinTable JINJA_LOOP_METHODS;

/* NULL when there is none of that name. */
const Builtin *builtin_find(const BuiltinTable *table, Text name);
const Builtin *builtin_find_filter(Text name);

/* The same, counting the steps. */
const Builtin *render_find_builtin(Render *render, const BuiltinTable *table, Value name);
const Builtin *render_find_filter(Render *render, Value name);

Value builtin_call(Render *render, const Builtin *builtin, Value self, Arguments arguments);

Value function_value(const Builtin *function);
Value method_value(Render *render, Value object, const Builtin *method);

/* The `attribute` argument of filters such as `map`: an index, or keys joined by dots. With none
 * given it is the item itself. A `fallback` that is given stands in for what is missing. */
Value value_at_path(Render *render, Value item, Value path, Value fallback);

/* split.c: the methods that cut a string up. `variant` is the Side they start from. */
Value method_split(const Call *call);
Value method_partition(const Call *call);
Value method_splitlines(const Call *call);

#endif
