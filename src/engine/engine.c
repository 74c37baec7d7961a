#include "engine/engine.h"

#include "base/os.h"
#include "engine/scheduler.h"
#include "engine/stage.h"

#define ENGINE_STACK_BYTES (256 * KIB)

struct Engine {
    Scheduler *scheduler;
    Stage *stage;
    Ending ending;
    Pace pace;

    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* Guards what follows. */
    pthread_cond_t wake;
    RequestQueue arrivals;
    EngineStats stats;
    bool stopping;
};

Engine *engine_layout(Arena *arena, Stage *stage, EngineSizes sizes) {
    Scheduler *scheduler = scheduler_layout(arena, sizes, stage->model.has_states);
    Engine *engine = arena_take(arena, 1, sizeof *engine);
    if (arena_is_measuring(arena)) return NULL;

    *engine = (Engine){
        .scheduler = scheduler,
        .stage = stage,
        .pace = PACE_AT_START,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
    };
    return engine;
}

uint32_t engine_embedding_dims(const Engine *engine) {
    const Shape *shape = engine->stage->model.shape;
    return shape->embeds ? shape->width : 0;
}

void engine_set_ending(Engine *engine, const Tokenizer *tokenizer, Tokens eos) {
    engine->ending = (Ending){tokenizer, eos};
}

void engine_submit(Engine *engine, Request *request, Listener listener) {
    request->listener = listener;

    pthread_mutex_lock(&engine->lock);
    bool stopping = engine->stopping;
    if (!stopping) queue_push(&engine->arrivals, request);
    pthread_cond_signal(&engine->wake);
    pthread_mutex_unlock(&engine->lock);

    if (!stopping) return;
    request_finish(request, FINISH_CANCELLED);
    if (listener.notify) listener.notify(listener.context, true);
}

/* No need to wake the engine: it does not sleep while it holds a request. */
void engine_cancel(Engine *engine, Request *request) {
    (void)engine;
    atomic_store(&request->cancelled, true);
}

EngineStats engine_stats(Engine *engine) {
    pthread_mutex_lock(&engine->lock);
    EngineStats stats = engine->stats;
    stats.waiting += engine->arrivals.count;
    pthread_mutex_unlock(&engine->lock);
    return stats;
}

static void take_arrivals(Engine *engine) {
    pthread_mutex_lock(&engine->lock);
    while (engine->arrivals.count > 0)
        scheduler_add(engine->scheduler, queue_pop(&engine->arrivals));
    engine->stats = scheduler_stats(engine->scheduler);
    pthread_mutex_unlock(&engine->lock);
}

bool engine_step(Engine *engine) {
    take_arrivals(engine);
    scheduler_drop_cancelled(engine->scheduler, false);

    const Step *step = scheduler_build(engine->scheduler, engine->pace.chunk_rows);
    if (step) {
        double start = os_seconds();
        stage_submit(engine->stage, step);
        const SampleResult *results = stage_collect(engine->stage, step);

        pace_record(&engine->pace, step, os_seconds() - start);
        scheduler_apply(engine->scheduler, results, &engine->ending);
    }

    take_arrivals(engine);
    return step != NULL;
}

/* False once the engine is stopping. */
static bool wait_for_work(Engine *engine) {
    pthread_mutex_lock(&engine->lock);
    while (!engine->stopping &&
           engine->arrivals.count + engine->stats.running + engine->stats.waiting == 0)
        pthread_cond_wait(&engine->wake, &engine->lock);

    bool goes_on = !engine->stopping;
    pthread_mutex_unlock(&engine->lock);
    return goes_on;
}

static void *engine_main(void *argument) {
    Engine *engine = argument;
    while (wait_for_work(engine)) engine_step(engine);
    return NULL;
}

bool engine_start(Engine *engine, Error *err) {
    engine->has_thread =
        os_thread_start(&engine->thread, ENGINE_STACK_BYTES, engine_main, engine, err);
    return engine->has_thread;
}

void engine_stop(Engine *engine) {
    pthread_mutex_lock(&engine->lock);
    engine->stopping = true;
    pthread_cond_signal(&engine->wake);
    pthread_mutex_unlock(&engine->lock);

    if (engine->has_thread) pthread_join(engine->thread, NULL);
    engine->has_thread = false;

    take_arrivals(engine);
    scheduler_drop_cancelled(engine->scheduler, true);
}
