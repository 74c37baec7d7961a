/* collective.h: how the tensor-parallel ranks of a group talk, whatever carries it.
 *
 * Every rank makes the same calls with the same counts, from the thread that runs its stage. None
 * is made while a stage is laid out, loaded or rehearsed. A call cannot fail: one that loses a peer
 * ends the process. */
#ifndef SNUG_MODEL_COLLECTIVE_H
#define SNUG_MODEL_COLLECTIVE_H

#include <stddef.h>

/* The first member of each kind of collective. */
typedef struct Collective Collective;
struct Collective {
    /* Replaces `values` by their sums over the ranks. Every rank must end with the same bits, as
     * each goes on to choose experts and positions by itself. */
    void (*all_reduce)(Collective *collective, float *values, size_t count);

    /* The first rank's `all` becomes every rank's `own`, in order. The others pass NULL for it. */
    void (*gather)(Collective *collective, const float *own, size_t count, float *all);
};

#endif
