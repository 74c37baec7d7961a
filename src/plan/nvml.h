/* nvml.h: NVIDIA's cards and the processes that hold their memory, as the driver tells them.
 * Its library is loaded at run time, and needs neither ggml nor a context on any card. */
#ifndef SNUG_PLAN_NVML_H
#define SNUG_PLAN_NVML_H

#include "plan/holders.h"

#define CARD_HOLDERS_MAX 8

typedef struct Card {
    char name[96];
    char bus_id[32];    /* As ggml writes it: "0000:c1:00.0". */
    size_t total_bytes; /* 0 where the memory is the host's, or the driver does not say. */
    size_t free_bytes;

    /* Largest first, snug itself left out. Their bytes are 0 where the system hides them. */
    Holder holders[CARD_HOLDERS_MAX];
    size_t holder_count;
} Card;

/* Returns how many were found: none where there is no driver. */
size_t nvml_query(Card *cards, size_t capacity);

#endif
