/* draft.h: guesses a sequence's next tokens from where its last few occurred before.
 * The guesses run as extra rows of its step, and count only where the sampler draws the same. */
#ifndef SNUG_ENGINE_DRAFT_H
#define SNUG_ENGINE_DRAFT_H

#include <stdint.h>

/* Drafts fill a step up to this many rows. Beyond that a row costs as much as it can save. */
#define DRAFT_STEP_ROWS 16

/* The rows that a sequence may still waste on wrong guesses. It earns them, which bounds what
 * drafting costs on text that does not repeat. */
typedef struct Drafter {
    float credit;
} Drafter;

#define DRAFTER_AT_START ((Drafter){.credit = 4})

/* Writes up to `count_max` guesses after the `length` known tokens, and returns how many. */
uint32_t draft_write(const Drafter *drafter, uint32_t *tokens, uint32_t length, uint32_t count_max);

/* After each of the sequence's steps, with or without a draft. */
void draft_record(Drafter *drafter, uint32_t drafted, uint32_t accepted);

#endif
