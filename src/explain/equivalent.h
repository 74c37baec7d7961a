/* equivalent.h: the snug command for the same models, which is planned before it is offered. */
#ifndef SNUG_EXPLAIN_EQUIVALENT_H
#define SNUG_EXPLAIN_EQUIVALENT_H

#include "explain/explain.h"

/* Keeps the context and the type of cache that were asked for, where they fit. */
void equivalent_find(Equivalent *equivalent, const Group *services, const Machines *on);

/* From "snug" on. */
void equivalent_write(const Equivalent *equivalent, WordSink sink);

#endif
