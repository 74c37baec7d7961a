/* engine_state.h: the inside of an engine, for the thread that gives engines their turns. */
#ifndef SNUG_ENGINE_ENGINE_STATE_H
#define SNUG_ENGINE_ENGINE_STATE_H

#include <pthread.h>

#include "engine/pipeline.h"
#include "engine/scheduler.h"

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

/* With the rota's lock held. */
bool engine_has_work(const Engine *engine);
bool engine_awaits_grace_end(const Engine *engine);

/* As engine_step. */
bool engine_take_turn(Engine *engine, bool others_wait);

/* Cancels and releases every request. */
void engine_wind_up(Engine *engine);

#endif
