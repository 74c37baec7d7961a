/* The thread on which joined engines take turns. */
#include <time.h>

#include "base/os.h"
#include "engine/engine_state.h"

#define ENGINE_STACK_BYTES (256 * KIB)

/* How often a sleeping engine looks whether a grace period is over. */
#define GRACE_TICK_NANOSECONDS 100000000

void engine_join(Engine *engine, Engine *first) {
    engine->rota = first->rota;
    engine->next = first->next;
    first->next = engine;
    kv_pool_join(scheduler_pool(engine->scheduler), scheduler_pool(first->scheduler));
}

/* The busy engine that has had the least time, if any. Time spent idle earns none. */
static Engine *next_in_turn(Rota *rota, uint32_t *busy_count) {
    Engine *next = NULL;
    *busy_count = 0;

    for (Engine *engine = rota->first; engine; engine = engine->next) {
        if (!engine_has_work(engine)) continue;

        ++*busy_count;
        if (engine->clock < rota->clock) engine->clock = rota->clock;
        if (!next || engine->clock < next->clock) next = engine;
    }

    if (next) rota->clock = next->clock;
    return next;
}

static bool awaits_grace_end(const Rota *rota) {
    for (const Engine *engine = rota->first; engine; engine = engine->next)
        if (engine_awaits_grace_end(engine)) return true;
    return false;
}

static void sleep_for_a_tick(Rota *rota) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);

    long nanoseconds = until.tv_nsec + GRACE_TICK_NANOSECONDS;
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    pthread_cond_timedwait(&rota->wake, &rota->lock, &until);
}

/* NULL once the engines are stopping. */
static Engine *wait_for_work(Rota *rota, uint32_t *busy_count) {
    Engine *next = NULL;

    pthread_mutex_lock(&rota->lock);
    while (!rota->stopping) {
        next = next_in_turn(rota, busy_count);
        if (next) break;

        if (awaits_grace_end(rota))
            sleep_for_a_tick(rota);
        else
            pthread_cond_wait(&rota->wake, &rota->lock);
    }
    pthread_mutex_unlock(&rota->lock);
    return next;
}

static void *rota_main(void *rota) {
    uint32_t busy_count = 0;

    for (Engine *engine; (engine = wait_for_work(rota, &busy_count));)
        engine_take_turn(engine, busy_count > 1);
    return NULL;
}

bool engine_start(Engine *engine, Error *err) {
    Rota *rota = engine->rota;
    rota->has_thread = os_thread_start(&rota->thread, ENGINE_STACK_BYTES, rota_main, rota, err);
    return rota->has_thread;
}

void engine_stop(Engine *engine) {
    Rota *rota = engine->rota;

    pthread_mutex_lock(&rota->lock);
    rota->stopping = true;
    pthread_cond_signal(&rota->wake);
    pthread_mutex_unlock(&rota->lock);

    if (rota->has_thread) pthread_join(rota->thread, NULL);
    rota->has_thread = false;

    for (Engine *member = rota->first; member; member = member->next) engine_wind_up(member);
}
