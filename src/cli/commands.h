/* commands.h: each command's entry point. The kind of a failure's Error decides the exit status. */
#ifndef SNUG_CLI_COMMANDS_H
#define SNUG_CLI_COMMANDS_H

#include "cli/options.h"

#define BENCH_REPEATS_MAX 99

bool command_plan(const Options *options, Error *err);
bool command_serve(const Options *options, Error *err);
bool command_run(const Options *options, Error *err);
bool command_join(const Options *options, Error *err);
bool command_explain(const Options *options, Error *err);
bool command_pull(const Options *options, Error *err);
bool command_check(const Options *options, Error *err);
bool command_bench(const Options *options, Error *err);

#endif
