#include "engine/engine.h"

#include "base/os.h"
#include "engine/pipeline.h"
#include "engine/scheduler.h"

#define ENGINE_STACK_BYTES (256 * KIB)

/* Engines that take turns on one thread. */
typedef struct Rota {
    Engine *first;
    double clock; /* The latest turn's place in time. */

    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* Guards `stopping`, and each engine's arrivals and stats. */
    pthread_cond_t wake;
    bool stopping;
} Rota;

struct Engine {
    Scheduler *scheduler;
    Pipeline *pipeline;
    uint32_t embedding_dims;
    Ending ending;
    Pace pace;

    Rota *rota;
    Engine *next;
    double clock; /* Moves on by the seconds that its steps take. The earliest has the next turn. */

    RequestQueue arrivals;
    EngineStats stats;
};

Engine *engine_layout(Arena *arena, EngineModel model, EngineSizes sizes) {
    Scheduler *scheduler = scheduler_layout(arena, sizes, model.has_states);
    Masker *masker = masker_layout(arena, model.vocab_size, sizes.max_num_seqs);
    Engine *engine = arena_take(arena, 1, sizeof *engine);
    Rota *rota = arena_take(arena, 1, sizeof *rota);
    if (arena_is_measuring(arena)) return NULL;

    if (model.page_blocks) kv_pool_add_blocks(scheduler_pool(scheduler), model.page_blocks);
    *rota = (Rota){
        .first = engine, .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    *engine = (Engine){.scheduler = scheduler,
                       .embedding_dims = model.embedding_dims,
                       .pace = PACE_AT_START,
                       .rota = rota};
    engine->ending.masker = masker;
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
    CHECK(depth >= 1);
    engine->pipeline = pipeline;
}

void engine_set_ending(Engine *engine, const Tokenizer *tokenizer, Tokens eos) {
    engine->ending.tokenizer = tokenizer;
    engine->ending.eos = eos;
}

void engine_submit(Engine *engine, Request *request, Listener listener) {
    request->listener = listener;

    pthread_mutex_lock(&engine->rota->lock);
    bool stopping = engine->rota->stopping;
    if (!stopping) queue_push(&engine->arrivals, request);
    pthread_cond_signal(&engine->rota->wake);
    pthread_mutex_unlock(&engine->rota->lock);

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
    pthread_mutex_lock(&engine->rota->lock);
    EngineStats stats = engine->stats;
    stats.waiting += engine->arrivals.count;
    pthread_mutex_unlock(&engine->rota->lock);
    return stats;
}

const Timings *engine_timings(const Engine *engine) {
    return scheduler_timings(engine->scheduler);
}

static void take_arrivals(Engine *engine) {
    pthread_mutex_lock(&engine->rota->lock);
    while (engine->arrivals.count > 0)
        scheduler_add(engine->scheduler, queue_pop(&engine->arrivals));
    engine->stats = scheduler_stats(engine->scheduler);
    pthread_mutex_unlock(&engine->rota->lock);
}

static bool take_turn(Engine *engine, bool others_wait) {
    take_arrivals(engine);
    scheduler_drop_cancelled(engine->scheduler, false);

    const Step *step = scheduler_build(engine->scheduler, engine->pace.chunk_rows, others_wait);
    if (step) {
        double start = os_seconds();
        scheduler_add_masks(engine->scheduler, &engine->ending);
        engine->pipeline->submit(engine->pipeline, step);
        const SampleResult *results = engine->pipeline->collect(engine->pipeline, step);
        double seconds = os_seconds() - start;

        engine->clock += seconds;
        pace_record(&engine->pace, step, seconds);
        scheduler_apply(engine->scheduler, results, &engine->ending);
    }

    take_arrivals(engine);
    return step != NULL;
}

bool engine_step(Engine *engine) {
    return take_turn(engine, false);
}

/* The busy engine that has had the least time, if any. Time spent idle earns none. */
static Engine *next_in_turn(Rota *rota, uint32_t *busy_count) {
    Engine *next = NULL;
    *busy_count = 0;

    for (Engine *engine = rota->first; engine; engine = engine->next) {
        if (engine->arrivals.count + engine->stats.running + engine->stats.waiting == 0) continue;

        ++*busy_count;
        if (engine->clock < rota->clock) engine->clock = rota->clock;
        if (!next || engine->clock < next->clock) next = engine;
    }

    if (next) rota->clock = next->clock;
    return next;
}

/* NULL once the engines are stopping. */
static Engine *wait_for_work(Rota *rota, uint32_t *busy_count) {
    Engine *next = NULL;

    pthread_mutex_lock(&rota->lock);
    while (!rota->stopping) {
        next = next_in_turn(rota, busy_count);
        if (next) break;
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

void engine_stop(Engine *engine) {
    Rota *rota = engine->rota;

    pthread_mutex_lock(&rota->lock);
    rota->stopping = true;
    pthread_cond_signal(&rota->wake);
    pthread_mutex_unlock(&rota->lock);

    if (rota->has_thread) pthread_join(rota->thread, NULL);
    rota->has_thread = false;

    for (Engine *member = rota->first; member; member = member->next) {
        take_arrivals(member);
        scheduler_drop_cancelled(member->scheduler, true);
    }
}
