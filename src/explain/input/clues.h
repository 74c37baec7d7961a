/* clues.h: what the engines log, and what each phrase tells. */
#ifndef SNUG_EXPLAIN_INPUT_CLUES_H
#define SNUG_EXPLAIN_INPUT_CLUES_H

#include "explain/input/phrase.h"

typedef enum ClueKind {
    CLUE_PROGRESS,   /* The start-up, or a traceback, has come to `stage` if there is one. */
    CLUE_FAILURE,    /* At `stage`, or else at the last one that was reached. */
    CLUE_ALLOCATION, /* More about the allocation that failed. */
    CLUE_READY,
    CLUE_BANNER,            /* The first thing that an attempt logs. */
    CLUE_GIVEN_ARGUMENTS,   /* A Python dict of what the user set follows. */
    CLUE_ALL_ARGUMENTS,     /* Every argument follows, defaults too. */
    CLUE_CONFIG,            /* What the engine made of them follows. */
    CLUE_ASSIGNMENT,        /* A scheduler's model and layers for this node follow. */
    CLUE_INSTALLED_VERSION, /* From a listing of packages; it does not make the input a log. */
} ClueKind;

typedef enum ClueValue {
    VALUE_IGNORED,
    VALUE_VERSION,
    VALUE_CARD,
    VALUE_START_FREE,
    VALUE_FREE,
    VALUE_ALLOCATED,
    VALUE_ASKED,
    VALUE_WEIGHTS,
    VALUE_POOL,
    VALUE_POOL_TOKENS,
    VALUE_POOL_IS_EMPTY, /* The phrase says so with no number. */
    VALUE_CONTEXT,
    VALUE_FIRST_LAYER,
    VALUE_END_LAYER,
} ClueValue;

typedef struct Clue {
    const char *phrase;
    ClueKind kind;
    LaunchEngine engine;
    LaunchStage stage;
    ClueValue values[PHRASE_VALUES_MAX];
} Clue;

#define CLUES_MAX 255

/* The clues, chained by their first character. */
typedef struct ClueIndex {
    uint8_t first[256];
    uint8_t next[CLUES_MAX];
} ClueIndex;

void clues_index(ClueIndex *index);

/* The clue that the log has at `at`, or NULL. */
const Clue *clues_match(const ClueIndex *index, const char *at, PhraseMatch *match);

#endif
