#include "cli/own_ranks.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "cluster/ranks/relay.h"
#include "cluster/ranks/supervisor.h"

/* A pipe, or a descriptor of this process, is not there for a rank. */
static bool can_be_read_again(const char *path) {
    static const char *const descriptors[] = {"/dev/stdin", "/dev/fd/", "/proc/self/fd/"};
    if (!path) return true;

    for (size_t i = 0; i < COUNT(descriptors); i++)
        if (text_starts_with(text_of(path), text_of(descriptors[i]))) return false;

    struct stat status;
    return stat(path, &status) != 0 || S_ISREG(status.st_mode);
}

static bool check_files(const Options *options, Error *err) {
    const ConfigFile *config = options->plan.config;
    const char *paths[] = {config ? config->path : NULL, options->own[0].chat_template,
                           options->ssl_certfile, options->ssl_keyfile};

    for (size_t i = 0; i < COUNT(paths); i++)
        if (!can_be_read_again(paths[i]))
            return fail(err, "ranks cannot read %s; give a plain file", paths[i]);
    return true;
}

static bool check_possible(const Options *options, const LocalGpus *local, Error *err) {
    uint32_t count = flags_rank_count(&options->plan);

    if (!(options->command->id & (COMMAND_SERVE | COMMAND_PLAN)))
        return fail(err, "only snug serve starts ranks");
    if (options->model_count > 1) return fail(err, "ranks serve one model");
    if (count > CREW_MAX) return fail(err, "a job has %d ranks at most", CREW_MAX);

    if (local->count > 0 && local->count < count)
        return fail(err, "%u ranks need a GPU each, and this machine has %u", count, local->count);
    return check_files(options, err) && supervisor_check(err);
}

Crew *own_ranks_crew(const Options *options, const Supply *supply, Error *err) {
    const LocalGpus *local = supply->local;
    if (!check_possible(options, local, err)) return NULL;

    Crew *crew = malloc(sizeof *crew);
    CHECK(crew);
    *crew = (Crew){.count = flags_rank_count(&options->plan), .link_layout = relay_layout};

    for (uint32_t rank = 0; rank < crew->count; rank++) {
        const LocalGpu *gpu = local->count > 0 ? &local->gpus[rank] : NULL;
        crew->supplies[rank] = rank_supply(supply, gpu);
        crew_seat(crew, rank, gpu ? gpu->gpu : NULL);
    }
    return crew;
}
