/* builder.h: puts a grammar together in a workspace.
 * The first error sticks, and what is added after it is NODE_NEVER, so callers check once. */
#ifndef SNUG_TEXT_GRAMMAR_BUILDER_H
#define SNUG_TEXT_GRAMMAR_BUILDER_H

#include "text/grammar/nodes.h"

#define GRAMMAR_NODES_MAX 8192

typedef struct Builder {
    Grammar grammar;
    Arena *workspace;
    size_t effort;
    bool failed;
    Error *err;
} Builder;

bool builder_open(Builder *builder, Arena *workspace, Error *err);

#define builder_fail(builder, ...)                                                                 \
    ((builder)->failed                                                                             \
         ? false                                                                                   \
         : ((builder)->failed = true, fail_as((builder)->err, ERROR_USAGE, __VA_ARGS__)))

/* Counts work, so that no schema holds up the requests behind it. False once it has failed. */
bool builder_spend(Builder *builder, size_t effort);

/* These give zeroed memory, or NULL: from the workspace, and from the grammar's data. */
void *builder_scratch(Builder *builder, size_t count, size_t item_bytes);
void *builder_list(Builder *builder, size_t count, size_t item_bytes, List *list);

List builder_text(Builder *builder, Text text);

/* A value as compact JSON. */
List builder_json(Builder *builder, const json_t *value);

/* A string as JSON, with its quotes. */
List builder_quoted(Builder *builder, Text text);

/* Sorts a list of Literals. */
void builder_sort(Builder *builder, List list);

uint32_t builder_add(Builder *builder, Node node);
Node builder_any_of(Builder *builder, const uint32_t *options, uint32_t count);

/* Fills a node that was added empty, so that what it holds could refer to it. */
void builder_set(Builder *builder, uint32_t index, Node node);

/* Works out `nesting` and `alternatives`, for the nodes from `first` on. */
bool builder_measure(Builder *builder, uint32_t first);

#endif
