#include <math.h>

#include "base/os.h"
#include "engine/engine_state.h"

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
    while (!scheduler_is_full(engine->scheduler)) {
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

bool engine_take_turn(Engine *engine, bool others_wait) {
    double start = now(engine);
    fill_pipeline(engine, others_wait);

    const Flight *oldest = scheduler_oldest(engine->scheduler);
    if (oldest) collect(engine, oldest);

    engine->clock += now(engine) - start;
    publish_stats(engine);
    return oldest != NULL;
}

bool engine_step(Engine *engine) {
    return engine_take_turn(engine, false);
}

/* The pipeline may read a request until its steps are back. */
void engine_wind_up(Engine *engine) {
    catch_up(engine);
    roster_drop_all(scheduler_roster(engine->scheduler), NULL);

    for (const Flight *oldest; (oldest = scheduler_oldest(engine->scheduler));)
        collect(engine, oldest);
    publish_stats(engine);
}

static bool holds_requests(const Engine *engine) {
    return engine->arrivals.count + engine->stats.running + engine->stats.waiting > 0;
}

bool engine_has_work(const Engine *engine) {
    if (!holds_requests(engine)) return false;
    return engine->depth > 0 || scheduler_oldest(engine->scheduler) || engine->has_cancellations ||
           grace_is_over(engine);
}

bool engine_awaits_grace_end(const Engine *engine) {
    return !is_available(engine) && holds_requests(engine);
}
