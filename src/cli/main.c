#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/options.h"
#include "cli/ranked.h"

static int exit_status(ErrorKind kind) {
    switch (kind) {
    case ERROR_USAGE: return 2;
    case ERROR_DOES_NOT_FIT: return 3;
    default: return 1;
    }
}

static bool run(const Options *options, Error *err) {
    if (options->wants_version)
        puts("snug " SNUG_VERSION);
    else if (options->wants_help)
        help_print(options->command);
    else if (!options->command->run(options, err))
        return false;

    return fflush(stdout) == 0 || fail(err, "cannot write the output: %s", strerror(errno));
}

static void exit_on_signal(int number) {
    _exit(128 + number);
}

int main(int argc, char **argv) {
    /* The first process of a container gets only the signals that it has a handler for. */
    if (getpid() == 1) {
        signal(SIGINT, exit_on_signal);
        signal(SIGTERM, exit_on_signal);
    }

    Error err = {0};
    Options options;
    log_set_quiet(ranked_echoes_another());
    bool done = options_parse(argc, argv, &options, &err);
    log_set_quiet(false);

    done = done && run(&options, &err);
    options_close(&options);
    if (done) return 0;

    /* A refusal has been printed with its plan. */
    fflush(stdout);
    if (err.message[0]) log_error("%s", err.message);
    return exit_status(err.kind);
}
