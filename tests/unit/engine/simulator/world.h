/* world.h: one seed's engines, their clients, and all that befalls them. */
#ifndef SNUG_TESTS_SIMULATOR_WORLD_H
#define SNUG_TESTS_SIMULATOR_WORLD_H

#include "client.h"
#include "toy_pipeline.h"

#define MODELS_AT_ONCE 3
#define CLIENTS_MAX 24
#define CONTEXT_PAGES ((TOY_CONTEXT + KV_PAGE_TOKENS - 1) / KV_PAGE_TOKENS)
#define REASON "a machine is missing"

/* A turn is one step that came back. The patience of the checks is counted in them. */
typedef struct Served {
    ToyPipeline toy;
    Engine *engine;
    Client clients[CLIENTS_MAX];
    uint32_t busy_count;
    Transcript last_answer;

    double grace_end; /* Infinite while it is available. */
    uint64_t turn;
    bool was_interrupted; /* In the latest turn. */
    EngineStats stats;
    uint64_t disturbed_at; /* The turn of the latest pause, loss or change of depth. */
    uint64_t oldest;       /* The number of its oldest request. */
    uint64_t oldest_since; /* Or since the latest loss. */
} Served;

typedef struct Tally {
    uint64_t requests;
    uint64_t cancelled;
    uint64_t given_up;
    uint64_t steps;
    uint64_t overlapped_steps; /* Collected while another was in flight. */
    uint64_t pauses;
    uint64_t losses;
    uint64_t cached_tokens;
    uint64_t borrowing_steps;
    uint64_t accepted_tokens;
} Tally;

typedef struct World {
    uint64_t random;
    Arena arena;
    double seconds;
    Served models[MODELS_AT_ONCE];
    uint32_t model_count;

    /* One in so many moments brings each. */
    uint32_t arrival_odds;
    uint32_t cancel_odds;
    uint32_t outage_odds;

    uint64_t unsent;
    uint64_t sent;
    Tally *tally;
} World;

static inline uint32_t below(World *world, uint32_t bound) {
    return random_below(&world->random, bound);
}

static inline bool one_in(World *world, uint32_t odds) {
    return below(world, odds) == 0;
}

/* Making it. */

static inline void interrupt(ToyPipeline *toy, void *world);

static inline double world_seconds(void *world) {
    return ((World *)world)->seconds;
}

static inline EngineSizes draw_sizes(World *world, bool shares_pool) {
    EngineSizes sizes = {.max_model_len = TOY_CONTEXT};
    uint32_t spare_pages = below(world, one_in(world, 3) ? OWN_PAGES_MAX - CONTEXT_PAGES : 8);

    sizes.kv_tokens = (CONTEXT_PAGES + spare_pages) * KV_PAGE_TOKENS;
    sizes.max_num_seqs = 1 + below(world, SEQS_MAX);
    sizes.max_num_batched_tokens = 1 + below(world, one_in(world, 8) ? 8 : ROWS_MAX);
    sizes.forgets_prefixes = one_in(world, 8);
    sizes.borrowed_tokens = shares_pool ? below(world, 40) * KV_PAGE_TOKENS : 0;
    sizes.depth_max = shares_pool ? 1 : 1 + below(world, DEPTH_MAX);
    return sizes;
}

static inline void open_model(World *world, Served *model, bool shares_pool) {
    ToyPipeline *toy = &model->toy;
    toy->pipeline = (Pipeline){toy_submit, toy_collect};
    toy->meanwhile = interrupt;
    toy->context = world;
    toy->random = &world->random;
    toy->salt = hash_mix(world->random++);
    toy->has_states = one_in(world, 2);
    toy->sizes = draw_sizes(world, shares_pool);
    toy->sizes.speculates = !toy->has_states && one_in(world, 2);
    toy->depth = toy->sizes.depth_max;
    if (shares_pool) toy_use_blocks(toy, &world->arena, 1 + below(world, LANES_MAX));

    EngineModel kind = {TOY_VOCAB, one_in(world, 10) ? TOY_WIDTH : 0, toy->has_states,
                        &toy->blocks};
    model->engine = engine_layout(&world->arena, kind, toy->sizes);
    model->grace_end = INFINITY;
    engine_set_pipeline(model->engine, &toy->pipeline, toy->depth);
    engine_set_clock(model->engine, (EngineClock){world_seconds, world});
    if (model > world->models) engine_join(model->engine, world->models[0].engine);

    for (uint32_t i = 0; i < CLIENTS_MAX; i++)
        model->clients[i].memory = arena_take(&world->arena, 1, REQUEST_BYTES);
}

/* The world is zeroed. */
static inline void world_open(World *world, uint64_t seed, Tally *tally) {
    world->random = hash_mix(seed);
    world->arena = test_arena(8 * MIB);
    world->tally = tally;

    bool shares_pool = one_in(world, 4);
    world->model_count = shares_pool || one_in(world, 4) ? 2 + below(world, 2) : 1;
    for (uint32_t i = 0; i < world->model_count; i++)
        open_model(world, &world->models[i], shares_pool);

    world->arrival_odds = 1 + below(world, 80);
    world->cancel_odds = 40 + below(world, 400);
    world->outage_odds = one_in(world, 3) ? UINT32_MAX : 200 + below(world, 4000);
}

/* Checks, after each turn. */

static inline void take_answer(World *world, Served *model, Client *client) {
    check_answer(client->request, &model->last_answer);

    Error reason;
    if (engine_gave_up_on(client->request, &reason)) {
        CHECK(client->has_outlived_grace && strcmp(reason.message, REASON) == 0);
        world->tally->given_up++;
    } else if (request_progress(client->request).finish == FINISH_CANCELLED) {
        CHECK(client->has_cancelled);
        world->tally->cancelled++;
    }

    client_leave(client);
    model->busy_count--;
    world->tally->requests++;
}

/* A stream that is left alone has a token in each round of the pipeline, or in the next. */
static inline void check_stream_moves(const Served *model, Client *client) {
    EngineSizes sizes = model->toy.sizes;
    bool is_steady = client->generated > 0 && sizes.max_num_batched_tokens >= sizes.max_num_seqs &&
                     client->last_moved > model->disturbed_at + sizes.depth_max;
    if (is_steady && !client->has_cancelled)
        CHECK(model->turn - client->last_moved < 2 * (uint64_t)model->toy.depth ||
              model->toy.depth == 0);

    uint32_t generated = request_progress(client->request).generated;
    CHECK(generated >= client->generated);
    if (generated > client->generated) client->last_moved = model->turn;
    client->generated = generated;
}

/* Every request becomes the oldest in the end, so none starves if that one always finishes. It may
 * have to wait for one round of the others, where their streams take every row of a step. */
static inline void check_oldest_finishes(Served *model) {
    uint64_t oldest = UINT64_MAX;
    for (const Client *client = model->clients; client < model->clients + CLIENTS_MAX; client++)
        if (client->request && client->number < oldest) oldest = client->number;

    if (oldest != model->oldest) model->oldest_since = model->turn;
    model->oldest = oldest;
    CHECK(model->turn - model->oldest_since <=
          2 * (uint64_t)TOY_CONTEXT * model->toy.sizes.depth_max);
}

static inline void check_clients(World *world, Served *model) {
    for (Client *client = model->clients; client < model->clients + CLIENTS_MAX; client++) {
        if (!client->request) continue;
        CHECK(!client->awaits_step_end);

        if (client->is_released) {
            take_answer(world, model, client);
            continue;
        }

        CHECK(!client->has_cancelled ||
              model->turn - client->cancel_turn <= model->toy.sizes.depth_max);
        check_stream_moves(model, client);
    }
    check_oldest_finishes(model);
}

static inline void note_stats(World *world, Served *model) {
    EngineStats stats = engine_stats(model->engine);
    if (stats.losses > model->stats.losses) model->oldest_since = model->turn;
    if (stats.losses + stats.pauses > model->stats.losses + model->stats.pauses)
        model->disturbed_at = model->turn;

    model->stats = stats;
    world->tally->borrowing_steps += stats.kv_tokens_used > model->toy.sizes.kv_tokens;
}

static inline void note_grace(const World *world, Served *model) {
    for (Client *client = model->clients; client < model->clients + CLIENTS_MAX; client++)
        if (client->request && world->seconds >= model->grace_end)
            client->has_outlived_grace = true;
}

static inline void take_turn(World *world, Served *model) {
    const ToyPipeline *toy = &model->toy;
    model->was_interrupted = false;
    note_grace(world, model);

    bool has_run = engine_step(model->engine);
    bool is_in_flight = toy->submitted > toy->collected;

    model->turn += has_run;
    world->tally->overlapped_steps += is_in_flight;
    note_stats(world, model);
    check_clients(world, model);

    CHECK(model->stats.running + model->stats.waiting == model->busy_count);
    CHECK(has_run || model->busy_count == 0 || toy->depth == 0);
    if (model->busy_count == 0) CHECK(model->stats.kv_tokens_used == 0 && !is_in_flight);
    if (world->seconds >= model->grace_end && !model->was_interrupted)
        CHECK(model->busy_count == 0 || is_in_flight);
}

/* What befalls it. */

static inline void send_request(World *world, Served *model) {
    if (model->busy_count == CLIENTS_MAX || world->unsent == 0) return;

    Client *client = model->clients;
    while (client->request) client++;

    client->number = world->sent++;
    world->unsent--;
    model->busy_count++;
    client_send(client, model->engine, &model->last_answer, &world->random);
}

static inline void cancel_someone(World *world, Served *model) {
    Client *client = &model->clients[below(world, CLIENTS_MAX)];
    if (!client->request || client->has_cancelled) return;

    client->has_cancelled = true;
    client->cancel_turn = model->turn;
    engine_cancel(model->engine, client->request);
}

static inline void suspend(World *world, Served *model) {
    const char *reason = one_in(world, 2) ? REASON : NULL;
    double grace = below(world, 20);

    model->toy.depth = 0;
    model->grace_end = reason ? fmin(model->grace_end, world->seconds + grace) : INFINITY;
    engine_suspend(model->engine, reason, grace);

    Error err;
    CHECK(engine_check_available(model->engine, &err) == !reason);
}

static inline void resume(World *world, Served *model) {
    model->toy.depth = 1 + below(world, model->toy.sizes.depth_max);
    model->grace_end = INFINITY;
    model->disturbed_at = model->turn;
    engine_resume(model->engine, model->toy.depth);
}

static inline void disturb(World *world, Served *model) {
    if (one_in(world, 2)) toy_lose(&model->toy);
    if (one_in(world, 2)) suspend(world, model);
    if (one_in(world, 4)) resume(world, model);
}

static inline void pass_a_moment(World *world, Served *model) {
    bool is_suspended = model->toy.depth == 0;
    world->seconds += below(world, 8) / 16.0;

    if (one_in(world, world->arrival_odds))
        for (uint32_t burst = one_in(world, 10) ? 8 : 1; burst > 0; burst--)
            send_request(world, model);

    if (one_in(world, world->cancel_odds)) cancel_someone(world, model);
    if (one_in(world, is_suspended ? 30 : world->outage_odds)) disturb(world, model);
    if (is_suspended && one_in(world, 20)) resume(world, model);
}

static inline void interrupt(ToyPipeline *toy, void *world) {
    Served *model = (Served *)toy;
    if (one_in(world, 2)) return;

    model->was_interrupted = true;
    pass_a_moment(world, model);
    note_grace(world, model);
}

static inline bool world_is_busy(const World *world) {
    for (uint32_t i = 0; i < world->model_count; i++)
        if (world->models[i].busy_count > 0) return true;
    return false;
}

static inline void world_run(World *world, uint64_t request_count) {
    world->unsent = request_count;

    while (world->unsent > 0 || world_is_busy(world)) {
        Served *model = &world->models[below(world, world->model_count)];
        pass_a_moment(world, model);
        take_turn(world, model);
    }
}

static inline void world_close(World *world) {
    for (Served *model = world->models; model < world->models + world->model_count; model++) {
        world->tally->steps += model->stats.steps;
        world->tally->pauses += model->stats.pauses;
        world->tally->losses += model->stats.losses;
        world->tally->cached_tokens += model->stats.cached_tokens;
        world->tally->accepted_tokens += model->stats.accepted_tokens;
    }
    arena_release(&world->arena);
}

#endif
