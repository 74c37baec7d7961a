/* serving.h: the port and the signals of snug serve, wherever its stages run. */
#ifndef SNUG_CLI_SERVING_H
#define SNUG_CLI_SERVING_H

#include "cli/planned.h"
#include "server/server.h"

Server *serving_listen(const Options *options, Error *err);

/* Shows a load on /health and in the log. */
Progress serving_progress(Server *server);

/* Serves the instance's models until a signal, and then stops their engine and the server. */
bool serving_run(Server *server, const Instance *instance, const Planned *planned,
                 const Options *options, double started, Error *err);

/* From any thread: as SIGTERM, but it never counts as a second signal. */
void serving_ask_to_stop(void);

#endif
