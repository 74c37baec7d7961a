/* corrected.h: the user's own command, with only what a fix changes. */
#ifndef SNUG_EXPLAIN_CORRECTED_H
#define SNUG_EXPLAIN_CORRECTED_H

#include "explain/rules/service.h"
#include "plan/flags.h"

void corrected_write(const Service *service, WordSink sink);

/* The changes alone, as "--tp 8 --mem-fraction-static 0.85". */
void corrected_write_changes(const Service *service, Buffer *out);

#endif
