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

/* What runs an engine's steps and comes and goes by itself, so it says when the model is ready. */
typedef struct Backer {
    bool (*start)(void *context, Error *err); /* Once the server answers. */
    void (*stop)(void *context);              /* After the drain, and before the engine stops. */
    void *context;
} Backer;

bool serving_run_with(Server *server, const Instance *instance, const Planned *planned,
                      const Options *options, const Backer *backer, Error *err);

/* Logs that it is ready. */
void serving_announce(const Server *server, double started);

/* From any thread: as SIGTERM, but it never counts as a second signal. */
void serving_ask_to_stop(void);

#endif
