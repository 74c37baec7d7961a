/* pattern_walk.h: the plain tokens that a string with a pattern may go on with.
 * They never leave the string, so this needs its automaton alone, and not the whole machine. */
#ifndef SNUG_TEXT_GRAMMAR_PATTERN_WALK_H
#define SNUG_TEXT_GRAMMAR_PATTERN_WALK_H

#include "text/grammar/automaton.h"
#include "text/grammar/token_index.h"

/* Adds those that `mask` lacks. Returns the most characters that any of these leaves the pattern
 * short of a match. */
uint32_t pattern_walk(const TokenIndex *index, const Grammar *grammar, const StringRule *rule,
                      StringPlace start, uint64_t *mask);

#endif
