#include "engine/engine.h"

#include <math.h>
#include <time.h>

#include "base/os.h"
#include "engine/pipeline.h"
#include "engine/scheduler.h"

#define ENGINE_STACK_BYTES (256 * KIB)

/* How often a sleeping engine looks whether a grace period is over. */
#define GRACE_TICK_NANOSECONDS 100000000

/* Engines that take turns on one thread. */
typedef struct Rota {
    Engine *first;
    double clock; /* The latest turn's place in time. */

    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* Guards `stopping`, and what each engine has under it. */
    pthread_cond_t wake;
    bool stopping;
} Rota;

struct Engine {
    Scheduler *scheduler;
    Pipeline *pipeline;
    uint32_t embedding_dims;
    uint32_t depth_max;
    Ending ending;
    Pace pace;
    EngineClock time;

    Rota *rota;
    Engine *next;
    double clock; /* Moves on by the seconds that its steps take. The earliest has the next turn. */

    /* Under the rota's lock. */
    RequestQueue arrivals;
    EngineStats stats;
    bool has_cancellations;
    uint32_t depth;   /* 0 while suspended. */
    double grace_end; /* Infinite while the model is available. */
    Error reason;     /* The latest, which outlasts its suspension. */
};

static double real_seconds(void *context) {
    (void)context;
    return os_seconds();
}

static double now(const Engine *engine) {
    return engine->time.seconds(engine->time.context);
}

static void lock(Engine *engine) {
    pthread_mutex_lock(&engine->rota->lock);
}

static void unlock(Engine *engine) {
    pthread_mutex_unlock(&engine->rota->lock);
}

static void wake_and_unlock(Engine *engine) {
    pthread_cond_signal(&engine->rota->wake);
    unlock(engine);
}

/* Setting up. */

Engine *engine_layout(Arena *arena, EngineModel model, EngineSizes sizes) {
    Scheduler *scheduler = scheduler_layout(arena, sizes, model.has_states);
    Masker *masker = masker_layout(arena, model.vocab_size, sizes.max_num_seqs);
    Engine *engine = arena_take(arena, 1, sizeof *engine);
    Rota *rota = arena_take(arena, 1, sizeof *rota);
    if (arena_is_measuring(arena)) return NULL;

    /* Another model could take a block that a step in flight has yet to read. */
    const PageBlocks *blocks = model.page_blocks;
    CHECK(!blocks || blocks->lane_count == 0 || engine_depth_max(sizes) == 1);
    if (blocks) kv_pool_add_blocks(scheduler_pool(scheduler), blocks);

    *rota = (Rota){
        .first = engine, .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    *engine = (Engine){
        .scheduler = scheduler,
        .embedding_dims = model.embedding_dims,
        .depth_max = engine_depth_max(sizes),
        .ending.masker = masker,
        .pace = PACE_AT_START,
        .time = {real_seconds, NULL},
        .rota = rota,
        .grace_end = INFINITY,
    };
    return engine;
}

void engine_join(Engine *engine, Engine *first) {
    engine->rota = first->rota;
    engine->next = first->next;
    first->next = engine;
    kv_pool_join(scheduler_pool(engine->scheduler), scheduler_pool(first->scheduler));
}

uint32_t engine_embedding_dims(const Engine *engine) {
    return engine->embedding_dims;
}

void engine_set_pipeline(Engine *engine, Pipeline *pipeline, uint32_t depth) {
    CHECK(depth <= engine->depth_max);

    lock(engine);
    engine->pipeline = pipeline;
    engine->depth = depth;
    unlock(engine);
}

void engine_set_clock(Engine *engine, EngineClock clock) {
    engine->time = clock;
}

void engine_set_ending(Engine *engine, const Tokenizer *tokenizer, Tokens eos) {
    engine->ending.tokenizer = tokenizer;
    engine->ending.eos = eos;
}

/* From other threads. */

void engine_submit(Engine *engine, Request *request, Listener listener) {
    request->listener = listener;

    lock(engine);
    bool stopping = engine->rota->stopping;
    if (!stopping) queue_push(&engine->arrivals, request);
    wake_and_unlock(engine);

    if (!stopping) return;
    request_finish(request, FINISH_CANCELLED);
    if (listener.notify) listener.notify(listener.context, true);
}

void engine_cancel(Engine *engine, Request *request) {
    atomic_store(&request->cancelled, true);

    lock(engine);
    engine->has_cancellations = true;
    wake_and_unlock(engine);
}

void engine_suspend(Engine *engine, const char *reason, double grace_seconds) {
    CHECK(!reason || isfinite(grace_seconds));

    lock(engine);
    engine->depth = 0;
    engine->grace_end = reason ? fmin(engine->grace_end, now(engine) + grace_seconds) : INFINITY;
    if (reason) error_set(&engine->reason, ERROR_FAILED, "%s", reason);
    wake_and_unlock(engine);
}

void engine_resume(Engine *engine, uint32_t depth) {
    lock(engine);
    CHECK(engine->pipeline && depth >= 1 && depth <= engine->depth_max);
    engine->depth = depth;
    engine->grace_end = INFINITY;
    wake_and_unlock(engine);
}

static bool is_available(const Engine *engine) {
    return isinf(engine->grace_end);
}

bool engine_check_available(Engine *engine, Error *err) {
    lock(engine);
    bool available = is_available(engine);
    if (!available) *err = engine->reason;
    unlock(engine);
    return available;
}

bool engine_gave_up_on(const Request *request, Error *err) {
    Engine *engine = request->given_up_by;
    if (!engine) return false;

    lock(engine);
    *err = engine->reason;
    unlock(engine);
    return true;
}

EngineStats engine_stats(Engine *engine) {
    lock(engine);
    EngineStats stats = engine->stats;
    stats.waiting += engine->arrivals.count;
    unlock(engine);
    return stats;
}

const Timings *engine_timings(const Engine *engine) {
    return &scheduler_roster(engine->scheduler)->timings;
}

/* A turn. */

static bool grace_is_over(const Engine *engine) {
    return !is_available(engine) && now(engine) >= engine->grace_end;
}

/* Acts on what other threads have left. Returns the depth to run at. */
static uint32_t catch_up(Engine *engine) {
    lock(engine);
    /* A request may be cancelled before it is submitted. */
    bool has_cancellations = engine->has_cancellations || engine->arrivals.count > 0;
    engine->has_cancellations = false;

    while (engine->arrivals.count > 0)
        scheduler_add(engine->scheduler, queue_pop(&engine->arrivals));
    engine->stats = scheduler_stats(engine->scheduler);

    uint32_t depth = engine->depth;
    bool gives_up = grace_is_over(engine);
    unlock(engine);

    Roster *roster = scheduler_roster(engine->scheduler);
    if (has_cancellations) roster_drop_cancelled(roster);
    if (gives_up) roster_drop_all(roster, engine);
    return depth;
}

static void publish_stats(Engine *engine) {
    lock(engine);
    engine->stats = scheduler_stats(engine->scheduler);
    unlock(engine);
}

/* A step may take a while to submit, and the pipeline may suspend the engine meanwhile. */
static void fill_pipeline(Engine *engine, bool others_wait) {
    for (;;) {
        StepLimits limits = {catch_up(engine), engine->pace.chunk_rows, others_wait};
        Flight *flight = scheduler_build(engine->scheduler, limits);
        if (!flight) return;

        flight->built_at = now(engine);
        flight_add_masks(flight, &engine->ending);
        engine->pipeline->submit(engine->pipeline, &flight->step);
    }
}

static void collect(Engine *engine, const Flight *oldest) {
    const SampleResult *results = engine->pipeline->collect(engine->pipeline, &oldest->step);

    if (results) {
        pace_record(&engine->pace, &oldest->step, now(engine) - oldest->built_at);
        scheduler_apply(engine->scheduler, results, &engine->ending);
    } else {
        engine->pace = PACE_AT_START; /* Other machines may take over. */
        scheduler_roster(engine->scheduler)->totals.losses++;
        scheduler_start_over(engine->scheduler);
    }
}

static bool take_turn(Engine *engine, bool others_wait) {
    double start = now(engine);
    fill_pipeline(engine, others_wait);

    const Flight *oldest = scheduler_oldest(engine->scheduler);
    if (oldest) collect(engine, oldest);

    engine->clock += now(engine) - start;
    publish_stats(engine);
    return oldest != NULL;
}

bool engine_step(Engine *engine) {
    return take_turn(engine, false);
}

/* The thread. */

static bool holds_requests(const Engine *engine) {
    return engine->arrivals.count + engine->stats.running + engine->stats.waiting > 0;
}

static bool has_work(const Engine *engine) {
    if (!holds_requests(engine)) return false;
    return engine->depth > 0 || scheduler_oldest(engine->scheduler) || engine->has_cancellations ||
           grace_is_over(engine);
}

/* The busy engine that has had the least time, if any. Time spent idle earns none. */
static Engine *next_in_turn(Rota *rota, uint32_t *busy_count) {
    Engine *next = NULL;
    *busy_count = 0;

    for (Engine *engine = rota->first; engine; engine = engine->next) {
        if (!has_work(engine)) continue;

        ++*busy_count;
        if (engine->clock < rota->clock) engine->clock = rota->clock;
        if (!next || engine->clock < next->clock) next = engine;
    }

    if (next) rota->clock = next->clock;
    return next;
}

static bool awaits_grace_end(const Rota *rota) {
    for (const Engine *engine = rota->first; engine; engine = engine->next)
        if (!is_available(engine) && holds_requests(engine)) return true;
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
        take_turn(engine, busy_count > 1);
    return NULL;
}

bool engine_start(Engine *engine, Error *err) {
    Rota *rota = engine->rota;
    rota->has_thread = os_thread_start(&rota->thread, ENGINE_STACK_BYTES, rota_main, rota, err);
    return rota->has_thread;
}

/* The pipeline may read a request until its steps are back. */
static void wind_up(Engine *engine) {
    catch_up(engine);
    roster_drop_all(scheduler_roster(engine->scheduler), NULL);

    for (const Flight *oldest; (oldest = scheduler_oldest(engine->scheduler));)
        collect(engine, oldest);
    publish_stats(engine);
}

void engine_stop(Engine *engine) {
    Rota *rota = engine->rota;

    lock(engine);
    rota->stopping = true;
    wake_and_unlock(engine);

    if (rota->has_thread) pthread_join(rota->thread, NULL);
    rota->has_thread = false;

    for (Engine *member = rota->first; member; member = member->next) wind_up(member);
}
