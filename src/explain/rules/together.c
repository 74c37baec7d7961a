#include "explain/rules/together.h"

#include <stdlib.h>

#include "explain/rules/fix.h"

/* A launch takes the first of the GPUs that it is given, one for each rank. */
static const char *gpu_of(const Service *service, uint32_t rank, SizeText *storage) {
    LaunchWords gpus = service->launch->gpus;
    if (gpus.count > 0) return gpus.items[min_size(rank, gpus.count - 1)];

    *storage = count_text(rank);
    return storage->text;
}

static bool uses_gpu(const Service *service, const char *gpu) {
    for (uint32_t rank = 0; rank < setup_ranks(&service->setup); rank++) {
        SizeText storage;
        if (strcmp(gpu_of(service, rank, &storage), gpu) == 0) return true;
    }
    return false;
}

bool services_share_a_gpu(const Service *a, const Service *b) {
    for (uint32_t rank = 0; rank < setup_ranks(&a->setup); rank++) {
        SizeText storage;
        if (uses_gpu(b, gpu_of(a, rank, &storage))) return true;
    }
    return false;
}

Range group_held_before(const Group *group, size_t index, const Range *held) {
    const Service *service = group->members[index];
    Range most = {0};

    for (uint32_t rank = 0; rank < setup_ranks(&service->setup); rank++) {
        SizeText storage;
        const char *gpu = gpu_of(service, rank, &storage);
        Range taken = {0};

        for (size_t i = 0; i < index; i++)
            if (uses_gpu(group->members[i], gpu)) taken = range_add(taken, held[i]);
        most = range_max(most, taken);
    }
    return most;
}

typedef struct Trial {
    Group group;
    bool on_any_version;
    Setup setup[LAUNCHES_MAX];
    int percents[LAUNCHES_MAX];

    Range held[LAUNCHES_MAX];
    Range pool_tokens[LAUNCHES_MAX];
} Trial;

static bool member_starts(Trial *trial, size_t index) {
    const Service *service = trial->group.members[index];
    Card card = service->card;
    if (card.free_is_logged) card.free_bytes = 0; /* That was in another order. */
    card.held_bytes = group_held_before(&trial->group, index, trial->held);
    trial->setup[index].knobs[KNOB_FRACTION] = trial->percents[index] / 100.0;

    Replay replay;
    bool starts = trial_starts(&service->replay.rank, &trial->setup[index], &card,
                               trial->on_any_version, &replay);

    trial->held[index] = replay.held_bytes;
    trial->pool_tokens[index] = replay.pool_tokens;
    return starts;
}

static bool all_start(Trial *trial) {
    for (size_t i = 0; i < trial->group.count; i++)
        if (!member_starts(trial, i)) return false;
    return true;
}

static bool find_least_fractions(Trial *trial, Concession concession) {
    for (size_t i = 0; i < trial->group.count; i++) {
        trial->setup[i] = concession_apply(concession, trial->group.members[i]);

        for (trial->percents[i] = 1; !member_starts(trial, i); trial->percents[i]++)
            if (trial->percents[i] == PERCENT_MAX) return false;
    }
    return true;
}

/* By turns. A service that was given enough gets no more than that. */
static void share_the_rest(Trial *trial) {
    int most[LAUNCHES_MAX];
    for (size_t i = 0; i < trial->group.count; i++) {
        int given = (int)lround(trial->group.members[i]->replay.fraction.expected * 100);
        most[i] = given >= trial->percents[i] ? given : PERCENT_MAX;
    }

    for (bool has_grown = true; has_grown;) {
        has_grown = false;

        for (size_t i = 0; i < trial->group.count; i++) {
            if (trial->percents[i] >= most[i]) continue;

            Trial larger = *trial;
            larger.percents[i]++;
            if (!all_start(&larger)) continue;

            *trial = larger;
            has_grown = true;
        }
    }
}

/* The largest peak goes first, while the card is emptiest. */
static int by_load_peak(const void *a, const void *b) {
    const Service *first = *(Service *const *)a;
    const Service *second = *(Service *const *)b;
    double lead = first->replay.rank.repacking.high - second->replay.rank.repacking.high;

    if (lead != 0) return lead > 0 ? -1 : 1;
    return first < second ? -1 : 1;
}

static bool find_trial(Trial *trial) {
    double longest_context = 0;
    for (size_t i = 0; i < trial->group.count; i++)
        longest_context = fmax(longest_context, trial->group.members[i]->replay.context);

    Concession concession = {0};
    do {
        trial->on_any_version = true;
        if (find_least_fractions(trial, concession)) return true;

        trial->on_any_version = false;
        if (find_least_fractions(trial, concession)) return true;
    } while (concession_next(&concession, longest_context));
    return false;
}

bool group_fix(Group *group) {
    Trial trial = {.group = *group};
    qsort((void *)trial.group.members, group->count, sizeof(Service *), by_load_peak);
    if (!find_trial(&trial)) return false;

    share_the_rest(&trial);
    *group = trial.group;
    for (size_t i = 0; i < group->count; i++)
        group->members[i]->fix =
            (Fix){.exists = true, .setup = trial.setup[i], .pool_tokens = trial.pool_tokens[i]};
    return true;
}
