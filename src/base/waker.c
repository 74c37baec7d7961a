#include "base/waker.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

bool waker_open(Waker *waker, Error *err) {
    int ends[2];
    if (pipe(ends) != 0)
        return fail(err, "cannot open a pipe (%s); raise the limit on open files", strerror(errno));

    waker->read_end = ends[0];
    waker->write_end = ends[1];
    atomic_init(&waker->is_pending, false);
    return true;
}

void waker_close(Waker *waker) {
    close(waker->read_end);
    close(waker->write_end);
}

void waker_wake(Waker *waker) {
    if (atomic_exchange(&waker->is_pending, true)) return;
    CHECK(write(waker->write_end, "", 1) == 1);
}

void waker_clear(Waker *waker) {
    char byte;
    CHECK(read(waker->read_end, &byte, 1) == 1);

    /* An exchange, so as to see the news of every thread that found the flag set. */
    atomic_exchange(&waker->is_pending, false);
}
