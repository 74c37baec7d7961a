/* command_view.h: prints another's command so that a shell reads the same words back. */
#ifndef SNUG_CLI_COMMAND_VIEW_H
#define SNUG_CLI_COMMAND_VIEW_H

#include <stdio.h>

#include "plan/flags.h"

typedef struct CommandView {
    FILE *out;
    size_t columns; /* A longer command is continued on further lines. */
    bool has_secret;

    size_t column;
    bool is_after_flag;
} CommandView;

/* Prints the words that it takes, indented, and leaves the last line open. */
WordSink command_view_sink(CommandView *view);

#endif
