/* automaton.h: which characters a string may go on with, under its patterns and its lengths. */
#ifndef SNUG_TEXT_GRAMMAR_AUTOMATON_H
#define SNUG_TEXT_GRAMMAR_AUTOMATON_H

#include "text/grammar/builder.h"
#include "text/grammar/regex.h"

/* Gives a rule, whose lengths are set, its automaton. False when that would be too large. */
bool automaton_build(Builder *builder, const Nfa *nfa, StringRule *rule);

/* A string so far. It starts zeroed. */
typedef struct StringPlace {
    uint32_t state;
    uint32_t length; /* Stops at the minimum when there is no maximum. */
} StringPlace;

/* Whether some valid string begins so. */
bool string_is_viable(const Grammar *grammar, const StringRule *rule, StringPlace place);
bool string_may_end(const Grammar *grammar, const StringRule *rule, StringPlace place);

/* The fewest characters that its patterns still need. */
uint32_t string_distance(const Grammar *grammar, const StringRule *rule, StringPlace place);

StringPlace string_after(const Grammar *grammar, const StringRule *rule, StringPlace place,
                         uint32_t code);

StringPlace string_after_text(const Grammar *grammar, const StringRule *rule, StringPlace place,
                              Text text);

/* Whether it stays viable with some character of the range. */
bool string_may_take(const Grammar *grammar, const StringRule *rule, StringPlace place,
                     CodeRange codes);

#endif
