/* foreign_flags.h: flags of vLLM and SGLang that are not ours, so that a launch line can be reused.
 * One that changes nothing that a client gets is noted. One that would is refused. */
#ifndef SNUG_CLI_FOREIGN_FLAGS_H
#define SNUG_CLI_FOREIGN_FLAGS_H

#include "base/error.h"

typedef enum ForeignValues {
    TAKES_NOTHING,
    TAKES_ONE,
    TAKES_NUMBERS,
} ForeignValues;

typedef struct ForeignFlag {
    const char *names; /* Separated by spaces. */
    ForeignValues values;
    const char *reason; /* Why it is not needed, or what to do instead. */

    /* NULL for a flag that is only noted. Else the values with which it is, separated by spaces. */
    const char *refused_unless;
} ForeignFlag;

/* NULL for a name that is not known. */
const ForeignFlag *foreign_flag_find(const char *name);

/* Logs one line, or refuses. `value` is NULL where none was given. */
bool foreign_flag_answer(const ForeignFlag *flag, const char *name, const char *value, Error *err);

#endif
