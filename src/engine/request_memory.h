/* request_memory.h: the fixed memory that bodies, JSON trees, prompts and output come from. */
#ifndef SNUG_ENGINE_REQUEST_MEMORY_H
#define SNUG_ENGINE_REQUEST_MEMORY_H

#include "base/arena.h"

/* What a connection may keep beside its request, such as the buffer its answer is written to. */
#define REQUEST_EXTRA_BYTES (48 * KIB)

typedef struct RequestMemory {
    size_t body_bytes_max;
    Arena bodies;    /* Uploads, until they are parsed. */
    Arena workspace; /* Parsing, rendering and tokenizing, for one request at a time. */
    Arena requests;  /* Always holds the largest request that max_model_len allows. */
} RequestMemory;

/* The bodies and the workspace come from `intake`, which several models share. */
RequestMemory request_memory_layout(Arena *arena, Arena *intake, uint32_t max_model_len,
                                    uint32_t max_num_seqs);

#endif
