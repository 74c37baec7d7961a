/* attempt.h: what a log has shown so far of one try at starting an engine. */
#ifndef SNUG_EXPLAIN_INPUT_ATTEMPT_H
#define SNUG_EXPLAIN_INPUT_ATTEMPT_H

#include "explain/input/clues.h"

/* It points into the log and takes no memory, as a server in a restart loop logs thousands. */
typedef struct Attempt {
    Launch typed; /* Its engine is unknown if the command is not shown. */
    LaunchEngine engine;
    PhraseValue version;

    const Clue *arguments_clue;
    const char *arguments;
    const char *config;
    const char *assignment;

    LaunchEvidence evidence;
    LaunchStage reached;
    size_t failed_allocations;
    char message[256];
} Attempt;

/* Whether this clue belongs to a later attempt. */
bool attempt_is_ended_by(const Attempt *attempt, const Clue *clue);

void attempt_note(Attempt *attempt, const Clue *clue, const PhraseMatch *match);

Launch attempt_launch(Reader *reader, const Attempt *attempt);

#endif
