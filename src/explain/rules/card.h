/* card.h: the GPU that a launch meets. Every rank takes the same, so the tightest one decides. */
#ifndef SNUG_EXPLAIN_RULES_CARD_H
#define SNUG_EXPLAIN_RULES_CARD_H

#include "explain/rules/overheads.h"
#include "plan/hardware/machines.h"

typedef struct Card {
    const char *name; /* The catalogue's. */
    bool is_unified;
    double total_bytes;

    double free_bytes; /* As the engine would see it at start; 0 for a card to itself. */
    bool free_is_logged;
    Range held_bytes; /* By the services that started earlier. */

    uint32_t per_machine;
    uint32_t machine_count;
} Card;

/* From --on and the log, whose figures are the more exact. False when neither gives a size. */
bool card_find(const Machines *on, const LaunchEvidence *evidence, Card *card);

/* Once a launch of `ranks` processes is ready to load its weights. */
Range card_free(const Card *card, uint32_t ranks);

/* What each of those processes has taken by then. */
Range card_context(uint32_t ranks);

#endif
