/* steps.h: the file's "normalizer" and "pre_tokenizer", each as a list of simple steps.
 * A step either rewrites a piece of text or splits it. */
#ifndef SNUG_TEXT_TOKENIZER_STEPS_H
#define SNUG_TEXT_TOKENIZER_STEPS_H

#include "base/json.h"
#include "text/tokenizer/normal_form.h"
#include "text/tokenizer/pattern.h"

#define STEPS_MAX 32

/* What a byte-level pre-tokenizer splits by, unless it is told not to. */
#define GPT2_WORDS                                                                                 \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

typedef enum StepKind {
    STEP_NORMAL_FORM,
    STEP_LOWERCASE,
    STEP_STRIP_LEFT,
    STEP_STRIP_RIGHT,
    STEP_REPLACE,
    STEP_PREPEND,
    STEP_PREPEND_IF_MISSING,
    STEP_PREPEND_IF_MISSING_AT_START,
    STEP_SPELL_BYTES,
    STEP_SPLIT,
} StepKind;

/* What becomes of a match. */
typedef enum SplitBehavior {
    SPLIT_ISOLATED,
    SPLIT_REMOVED,
    SPLIT_CONTIGUOUS,
    SPLIT_MERGED_WITH_PREVIOUS,
    SPLIT_MERGED_WITH_NEXT,
} SplitBehavior;

typedef struct Step {
    StepKind kind;
    NormalForm form;
    Text content;    /* To prepend, or to replace with. */
    Pattern pattern; /* To replace, or to split at. */
    SplitBehavior behavior;
    bool invert;
} Step;

typedef struct Steps {
    Step items[STEPS_MAX];
    size_t count;
} Steps;

/* Strings go to `memory`. Close the steps even after a failure. */
bool steps_read_normalizer(Steps *steps, const json_t *section, Arena *memory, Error *err);
bool steps_read_pre_tokenizer(Steps *steps, const json_t *section, Arena *memory, Error *err);

void steps_close(Steps *steps);

#endif
