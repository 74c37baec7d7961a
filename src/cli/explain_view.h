/* explain_view.h: an explanation, for a person. */
#ifndef SNUG_CLI_EXPLAIN_VIEW_H
#define SNUG_CLI_EXPLAIN_VIEW_H

#include <stdio.h>

#include "explain/explain.h"

void explain_view_print(FILE *out, const Explanation *explanation);

#endif
