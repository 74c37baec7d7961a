/* log.h: lines and progress bars on standard error. Control characters never reach the terminal. */
#ifndef SNUG_BASE_LOG_H
#define SNUG_BASE_LOG_H

#include <stdint.h>

#include "base/error.h"

void log_info(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_error(const char *format, ...) PRINTF_LIKE(1);

/* Leaves only warnings and errors, where another process says the rest. */
void log_set_quiet(bool quiet);

/* How long work reports its bytes. `report` may be NULL. */
typedef struct Progress {
    void (*report)(void *context, const char *label, uint64_t done, uint64_t total);
    void *context;
} Progress;

static inline void progress_report(Progress progress, const char *label, uint64_t done,
                                   uint64_t total) {
    if (progress.report) progress.report(progress.context, label, done, total);
}

/* A `report` that draws a bar on a terminal and prints a line now and then elsewhere.
 * The bar ends when `done` reaches `total`. It ignores `context`. */
void log_progress(void *context, const char *label, uint64_t done, uint64_t total);

#endif
