/* waker.h: how other threads wake one that waits on sockets. */
#ifndef SNUG_BASE_WAKER_H
#define SNUG_BASE_WAKER_H

#include <stdatomic.h>

#include "base/error.h"

typedef struct Waker {
    int read_end; /* Readable after a wake. */
    int write_end;
    atomic_bool is_pending; /* So that a step's many notifications cost one write. */
} Waker;

bool waker_open(Waker *waker, Error *err);
void waker_close(Waker *waker);

/* From any thread, after publishing the news. Never blocks. */
void waker_wake(Waker *waker);

/* When `read_end` is readable, and before looking for news. */
void waker_clear(Waker *waker);

#endif
