#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void error_set(Error *err, ErrorKind kind, const char *format, ...) {
    Error fresh = {.kind = kind}; /* The arguments may point into the old message. */

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);

    *err = fresh;
}

void error_prefix(Error *err, const char *format, ...) {
    char context[sizeof err->message];

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    error_set(err, err->kind, "%s: %s", context, err->message);
}

void check_failed(const char *condition, const char *file, int line) {
    fprintf(stderr, "snug: bug at %s:%d: %s does not hold; please report it\n", file, line,
            condition);
    abort();
}
