/* split.h: runs the step that cuts a text into pieces. */
#ifndef SNUG_TEXT_TOKENIZER_SPLIT_H
#define SNUG_TEXT_TOKENIZER_SPLIT_H

#include "text/tokenizer/steps.h"

/* Set `step`, and start `search` on its pattern. */
typedef struct Split {
    const Step *step;
    Search search;
    Segment held; /* Read, but the beginning of the next piece. */
    bool is_holding;
} Split;

/* The bounds of the next piece, which may be empty. After the last, check the search. */
bool split_next(Split *split, size_t *start, size_t *end);

#endif
