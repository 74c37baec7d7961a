#include <signal.h>

#include "base/os.h"
#include "cli/commands.h"
#include "cli/serving.h"

static bool load_and_serve(Planned *planned, const Options *options, double started, Error *err) {
    Server *server = serving_listen(options, err);
    if (!server) return false;

    Instance instance;
    if (!planned_load(planned, options, serving_progress(server), &instance, err)) {
        server_stop(server);
        return false;
    }

    bool served = serving_run(server, &instance, planned, options, started, err);
    instance_close(&instance);
    return served;
}

bool command_serve(const Options *options, Error *err) {
    double started = os_seconds();
    signal(SIGPIPE, SIG_IGN);

    Planned planned;
    bool served = planned_open(&planned, options, err) &&
                  planned_show(&planned, options, stderr, err) &&
                  load_and_serve(&planned, options, started, err);

    planned_close(&planned);
    return served;
}
