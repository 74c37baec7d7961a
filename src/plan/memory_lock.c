#include "plan/memory_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os.h"

/* Every user can open it, and none can replace it or leave a stale one behind. */
#define USUAL_PATH "/dev/zero"

/* Anyone can hold it, and a process can be stopped while it does. */
#define WAIT_SECONDS_MAX 300
#define QUIET_SECONDS 1
#define POLL_MILLISECONDS 10

/* Why it was not had, or NULL. */
static const char *wait_for(int descriptor) {
    double start = os_seconds();
    bool has_said = false;

    while (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK) return strerror(errno);

        double waited = os_seconds() - start;
        if (waited > WAIT_SECONDS_MAX) return "another process has held it for minutes";

        if (waited > QUIET_SECONDS && !has_said) {
            log_info("waiting for another snug to take its memory");
            has_said = true;
        }
        poll(NULL, 0, POLL_MILLISECONDS);
    }
    return NULL;
}

MemoryLock memory_lock_take(void) {
    const char *path = getenv("SNUG_MEMORY_LOCK");
    if (!path || !*path) path = USUAL_PATH;

    MemoryLock lock = {open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    const char *problem = lock.descriptor < 0 ? strerror(errno) : wait_for(lock.descriptor);

    if (problem)
        log_warning("cannot lock %s (%s), so a snug that starts just now may count the same free "
                    "memory; set SNUG_MEMORY_LOCK to a file or folder that both can read",
                    path, problem);
    return lock;
}

void memory_lock_release(MemoryLock lock) {
    if (lock.descriptor >= 0) close(lock.descriptor);
}
