/* holders.h: the processes that hold the most of this machine's memory. */
#ifndef SNUG_PLAN_HOLDERS_H
#define SNUG_PLAN_HOLDERS_H

#include "base/size.h"

typedef struct Holder {
    size_t pid;
    size_t resident_bytes;
    char name[32]; /* Printable ASCII. Never the command line, which may hold a key. */
} Holder;

/* Largest first, snug itself left out. Returns how many were found. */
size_t holders_query(Holder *holders, size_t capacity);

/* Keeps the largest, in order, and returns their new count. */
size_t holders_insert(Holder *holders, size_t count, size_t capacity, Holder holder);

/* Leaves the name empty for a process that cannot be seen from here. */
void holder_read_name(Holder *holder);

#endif
