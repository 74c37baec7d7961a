/* error.h: bad input returns an Error; a broken invariant hits CHECK, in release builds too. */
#ifndef SNUG_BASE_ERROR_H
#define SNUG_BASE_ERROR_H

#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

typedef enum ErrorKind {
    ERROR_FAILED,
    ERROR_USAGE,        /* The caller asked for something malformed. */
    ERROR_NO_ROOM,      /* Well formed, but larger than the memory there is for it. */
    ERROR_DOES_NOT_FIT, /* A plan is larger than the machine allows. */
} ErrorKind;

typedef struct Error {
    ErrorKind kind;
    char message[1024]; /* The cause, then the way out. */
} Error;

void error_set(Error *err, ErrorKind kind, const char *format, ...) PRINTF_LIKE(3);
void error_prefix(Error *err, const char *format, ...) PRINTF_LIKE(2);

/* These evaluate to false, for `return fail(...)`. Macros, so that analysers see the false. */
#define fail(err, ...) (error_set(err, ERROR_FAILED, __VA_ARGS__), false)
#define fail_as(err, kind, ...) (error_set(err, kind, __VA_ARGS__), false)
#define usage_error(err, ...) fail_as(err, ERROR_USAGE, __VA_ARGS__)

/* Puts "context: " before the message that a callee left. */
#define fail_in(err, ...) (error_prefix(err, __VA_ARGS__), false)

_Noreturn void check_failed(const char *condition, const char *file, int line);

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))

#endif
