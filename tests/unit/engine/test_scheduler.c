/* The real scheduler and page pool over a stand-in model, whose next token is a hash of the whole
 * context as read back from the pages. A page that is lost, stale or wrongly shared changes it. */
#include "unit/unit.h"

#include "engine/scheduler.h"

#define VOCAB 3
#define CONTEXT 200
#define PAGES_MAX 32
#define ROWS_MAX 64
#define SLOTS_MAX 20
#define REQUESTS_MAX 300

typedef struct Client {
    Request *request;
    uint32_t releases;
    bool awaits_step_end;
} Client;

typedef struct World {
    Arena arena;
    EngineSizes sizes;
    Scheduler *scheduler;
    uint64_t cache[PAGES_MAX][KV_PAGE_TOKENS];
    PageBlocks blocks;
    Tensor store; /* In place of `cache`, in a shared pool. */
    bool has_states;
    uint64_t states[SLOTS_MAX];
    Client clients[REQUESTS_MAX];
    uint32_t client_count;
} World;

/* One for each model. The functions below work on the current one. */
static World worlds[3];
static World *world = worlds;

static void world_open(EngineSizes sizes, bool has_states) {
    *world = (World){.arena = test_arena(2 * MIB), .sizes = sizes, .has_states = has_states};
    world->scheduler = scheduler_layout(&world->arena, sizes, has_states);
}

static void note_release(void *context, bool released) {
    Client *client = context;
    assert_int_equal(client->releases, 0);
    client->releases += released;
    client->awaits_step_end = !released;
}

static void note_step_end(void *context) {
    Client *client = context;
    assert_int_equal(client->releases, 0);
    client->awaits_step_end = false;
}

static Request *submit(RequestSpec spec) {
    Client *client = &world->clients[world->client_count++];
    client->request = request_layout(&world->arena, &spec);
    client->request->listener = (Listener){note_release, client, note_step_end};

    scheduler_add(world->scheduler, client->request);
    return client->request;
}

static uint64_t *cache_slot(const Span *span, uint32_t position) {
    uint32_t page = span->pages[position / KV_PAGE_TOKENS];
    uint64_t *slots =
        world->store.blocks ? (uint64_t *)store_row(&world->store, page) : world->cache[page];
    return &slots[position % KV_PAGE_TOKENS];
}

/* Mostly 0, so that drafts are often right. */
static uint32_t next_token(uint64_t hash) {
    return hash % 16 < VOCAB ? hash % 16 : 0;
}

static uint64_t context_hash(const Batch *batch, uint32_t row) {
    uint64_t hash = 0;
    for (uint32_t position = 0; position <= batch_position(batch, row); position++)
        hash = hash_mix(hash + *cache_slot(&batch->spans[batch->row_spans[row]], position));
    return hash;
}

static void copy_states(const SlotCopy *copies, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        world->states[copies[i].to] = world->states[copies[i].from];
}

/* A fixed state is the same hash, carried forward and never recomputed. */
static void run_states(const Step *step) {
    const Batch *batch = &step->batch;
    copy_states(step->restores, step->restore_count);

    for (uint32_t row = 0; row < batch->row_count; row++) {
        uint64_t *state = &world->states[batch->spans[batch->row_spans[row]].slot];
        *state = hash_mix((batch_position(batch, row) > 0 ? *state : 0) + batch->tokens[row]);
        assert_int_equal(*state, context_hash(batch, row));
    }
    copy_states(step->saves, step->save_count);
}

/* Returns the step that it ran. */
static const Step *run_step(uint32_t prefill_beside_streams) {
    roster_drop_cancelled(scheduler_roster(world->scheduler));
    const Flight *flight = scheduler_build(
        world->scheduler, (StepLimits){.depth = 1, .chunk_rows = prefill_beside_streams});
    if (!flight) return NULL;

    const Step *step = &flight->step;
    const Batch *batch = &step->batch;
    assert_in_range(batch->row_count, 1, world->sizes.max_num_batched_tokens);
    assert_in_range(batch->span_count, 1, world->sizes.max_num_seqs);

    for (uint32_t row = 0; row < batch->row_count; row++)
        *cache_slot(&batch->spans[batch->row_spans[row]], batch_position(batch, row)) =
            batch->tokens[row];

    if (world->has_states) run_states(step);

    SampleResult results[ROWS_MAX];
    for (uint32_t i = 0; i < step->sample_count; i++) {
        uint64_t hash = context_hash(batch, step->samples[i].row);
        results[i] = (SampleResult){.token = next_token(hash), .logprob = (float)(hash >> 44)};
    }

    scheduler_apply(world->scheduler, results, &(Ending){0});
    for (uint32_t i = 0; i < world->client_count; i++)
        assert_false(world->clients[i].awaits_step_end);
    return step;
}

static void check_answer(const Client *client) {
    const RequestSpec *spec = request_spec(client->request);
    RequestProgress progress = request_progress(client->request);
    assert_int_equal(client->releases, 1);
    if (progress.finish == FINISH_CANCELLED) return;

    assert_int_equal(progress.generated, spec->max_tokens);
    uint64_t hash = 0;

    for (uint32_t position = 1; position < spec->prompt.count + spec->max_tokens; position++) {
        hash = hash_mix(hash + request_token(client->request, position - 1));
        bool is_output = position >= spec->prompt.count;
        if (is_output) assert_int_equal(request_token(client->request, position), next_token(hash));

        Logprobs logprobs = {0};
        bool scored = request_logprobs(client->request, position, &logprobs);
        assert_int_equal(scored, is_output || spec->prompt_logprobs);
        if (scored) assert_true(logprobs.chosen == (float)(hash >> 44));
    }
}

static void world_finish(void) {
    for (uint32_t steps = 0; run_step(ROWS_MAX); steps++) assert_true(steps < 100000);

    for (uint32_t i = 0; i < world->client_count; i++) check_answer(&world->clients[i]);
    assert_int_equal(scheduler_stats(world->scheduler).kv_tokens_used, 0);
}

static void world_close(void) {
    world_finish();
    arena_release(&world->arena);
}

/* Mostly zeros, so that prompts share prefixes, and equal pages follow unequal ones. */
static void submit_random(uint64_t *seed) {
    uint32_t prompt[CONTEXT] = {0};
    uint32_t count = 1 + random_below(seed, random_below(seed, 2) ? CONTEXT : 40);
    prompt[(size_t)random_below(seed, 6) * 30] = random_below(seed, VOCAB);

    submit((RequestSpec){
        .prompt = {prompt, count},
        .max_tokens = random_below(seed, CONTEXT - count + 1),
        .logprobs = true,
        .prompt_logprobs = random_below(seed, 4) == 0,
    });
}

TEST(any_mix_of_requests_finishes_with_the_right_tokens) {
    EngineStats totals = {0};

    for (uint64_t round = 0; round < 24; round++) {
        uint64_t seed = round << 32;
        world_open(
            (EngineSizes){
                .max_model_len = CONTEXT,
                .kv_tokens = (7 + random_below(&seed, 10)) * KV_PAGE_TOKENS,
                .max_num_seqs = 1 + random_below(&seed, 12),
                .max_num_batched_tokens = 1 + random_below(&seed, ROWS_MAX),
                .speculates = round % 4 == 2,
                .forgets_prefixes = round % 7 == 6,
            },
            round % 2);

        while (world->client_count < REQUESTS_MAX) {
            submit_random(&seed);
            Request *victim = world->clients[random_below(&seed, world->client_count)].request;
            if (random_below(&seed, 3) == 0) victim->cancelled = true;

            for (uint32_t steps = random_below(&seed, 30); steps > 0; steps--)
                run_step(1 + random_below(&seed, ROWS_MAX));
        }

        totals.pauses += scheduler_stats(world->scheduler).pauses;
        totals.cached_tokens += scheduler_stats(world->scheduler).cached_tokens;
        totals.drafted_tokens += scheduler_stats(world->scheduler).drafted_tokens;
        totals.accepted_tokens += scheduler_stats(world->scheduler).accepted_tokens;
        world_close();
    }

    assert_true(totals.pauses > 100);
    assert_true(totals.cached_tokens > 10000);
    assert_in_range(totals.accepted_tokens, 1000, totals.drafted_tokens - 1000);
}

static const uint32_t zeros[CONTEXT];
static const EngineSizes roomy = {.max_model_len = CONTEXT,
                                  .kv_tokens = 1024,
                                  .max_num_seqs = 4,
                                  .max_num_batched_tokens = ROWS_MAX};

static RequestSpec plain(uint32_t prompt_count, uint32_t max_tokens) {
    return (RequestSpec){
        .prompt = {zeros, prompt_count}, .max_tokens = max_tokens, .logprobs = true};
}

TEST(a_stream_moves_in_every_step_of_a_long_prompt) {
    world_open(roomy, false);
    Request *stream = submit(plain(1, 30));
    run_step(16);

    submit(plain(160, 1));
    for (uint32_t steps = 1; steps <= 10; steps++) {
        assert_int_equal(run_step(16)->prefill_rows, 16);
        assert_int_equal(request_progress(stream).generated, 1 + steps);
    }
    world_close();
}

TEST(prompts_that_arrive_together_share_their_prefix) {
    world_open(roomy, false);
    submit(plain(130, 1));
    Request *second = submit(plain(140, 1));

    while (run_step(ROWS_MAX)) continue;
    assert_int_equal(request_cached_tokens(second), 128);
    world_close();
}

TEST(cancelling_frees_the_pages_before_the_next_step) {
    world_open(roomy, false);
    Request *request = submit(plain(150, 50));
    run_step(ROWS_MAX);
    assert_int_equal(scheduler_stats(world->scheduler).kv_tokens_used, 160);

    request->cancelled = true;
    assert_null(run_step(ROWS_MAX));
    assert_int_equal(request_progress(request).finish, FINISH_CANCELLED);
    world_close();
}

static uint32_t cached_tokens_of(const uint32_t *prompt, uint32_t count, uint32_t max_tokens) {
    Request *request = submit(
        (RequestSpec){.prompt = {prompt, count}, .max_tokens = max_tokens, .logprobs = true});
    while (run_step(ROWS_MAX)) continue;
    return request_cached_tokens(request);
}

TEST(snapshots_serve_a_repeat_a_next_turn_and_a_shared_start) {
    world_open(roomy, true);
    uint32_t prompt[CONTEXT] = {0};

    assert_int_equal(cached_tokens_of(prompt, 70, 100), 0);
    assert_int_equal(cached_tokens_of(prompt, 70, 1), 64);

    for (uint32_t i = 0; i < 170; i++) prompt[i] = request_token(world->clients[0].request, i);
    assert_int_equal(cached_tokens_of(prompt, 190, 1), 160);

    /* The first to part at a new place finds no snapshot there, and leaves one. */
    prompt[40] = 1;
    assert_int_equal(cached_tokens_of(prompt, 70, 1), 0);
    prompt[40] = 2;
    assert_int_equal(cached_tokens_of(prompt, 70, 1), 32);
    world_close();
}

/* Steps in flight. The simulator checks their answers; these are about keeping stages busy. */

static const Step *build_at(uint32_t depth) {
    const Flight *flight =
        scheduler_build(world->scheduler, (StepLimits){.depth = depth, .chunk_rows = 16});
    return flight ? &flight->step : NULL;
}

static void land_step(void) {
    static const SampleResult results[256];
    scheduler_apply(world->scheduler, results, &(Ending){0});
}

static void open_deep_world(void) {
    world_open((EngineSizes){.max_model_len = CONTEXT,
                             .kv_tokens = 4096,
                             .max_num_seqs = 16,
                             .max_num_batched_tokens = 256,
                             .depth_max = 4},
               false);
}

static void settle_at(uint32_t depth) {
    for (uint32_t turn = 0; turn < 2 * depth; turn++) {
        while (build_at(depth)) continue;
        land_step();
    }
}

static void check_steps_hold(uint32_t depth, uint32_t streams) {
    settle_at(depth);

    for (uint32_t turn = 0; turn < 2 * depth; turn++) {
        assert_int_equal(build_at(depth)->batch.row_count, streams);
        assert_null(build_at(depth));
        land_step();
    }
}

TEST(streams_are_spread_evenly_as_they_come_and_go) {
    open_deep_world();
    for (uint32_t i = 0; i < 16; i++) submit(plain(1, 150));
    check_steps_hold(2, 8);
    check_steps_hold(4, 4);

    for (uint32_t i = 0; i < 4; i++) world->clients[i].request->cancelled = true;
    roster_drop_cancelled(scheduler_roster(world->scheduler));
    check_steps_hold(4, 3);
    check_steps_hold(3, 4);
    arena_release(&world->arena);
}

TEST(a_prompt_is_cut_to_fill_the_pipeline) {
    open_deep_world();
    submit(plain(192, 1));

    for (uint32_t i = 0; i < 3; i++) {
        const Span *span = build_at(3)->batch.spans;
        assert_int_equal(span->first_position, 64 * i);
        assert_int_equal(span->row_count, 64);
    }
    arena_release(&world->arena);
}

TEST(a_prefix_in_flight_is_not_computed_again) {
    open_deep_world();
    submit(plain(130, 1));
    Request *second = submit(plain(130, 1));

    while (build_at(2)) continue;
    assert_int_equal(request_cached_tokens(second), 128);
    arena_release(&world->arena);
}

#define BLOCK_BYTES (KV_PAGE_TOKENS * sizeof(uint64_t))

/* The pages of model i are i + 1 blocks. Each model owns one context, and may borrow much more. */
static void open_sharing_worlds(void) {
    EngineSizes sizes = {.max_model_len = CONTEXT,
                         .kv_tokens = 7 * KV_PAGE_TOKENS,
                         .borrowed_tokens = 35 * KV_PAGE_TOKENS,
                         .max_num_seqs = 8,
                         .max_num_batched_tokens = ROWS_MAX};

    for (world = worlds; world < worlds + COUNT(worlds); world++) {
        sizes.speculates = world == worlds;
        world_open(sizes, world == &worlds[1]);

        PageBlocks *blocks = &world->blocks;
        *blocks = (PageBlocks){.block_bytes = BLOCK_BYTES, .page_count_max = 42};
        while (blocks->lane_count <= world - worlds)
            world->store = page_blocks_take_store(blocks, &world->arena, BLOCK_BYTES);
        page_blocks_take_memory(blocks, &world->arena, 7);

        KvPool *pool = scheduler_pool(world->scheduler);
        kv_pool_add_blocks(pool, blocks);
        if (world > worlds) kv_pool_join(pool, scheduler_pool(worlds[0].scheduler));
    }
}

static void close_sharing_worlds(void) {
    for (world = worlds; world < worlds + COUNT(worlds); world++) world_finish();
    for (world = worlds; world < worlds + COUNT(worlds); world++) arena_release(&world->arena);
    world = worlds;
}

TEST(models_that_share_a_pool_finish_with_the_right_tokens) {
    uint64_t seed = 1;
    open_sharing_worlds();

    for (uint32_t i = 0; i < 2 * REQUESTS_MAX; i++) {
        world = &worlds[random_below(&seed, COUNT(worlds))];
        submit_random(&seed);

        for (uint32_t steps = random_below(&seed, 60); steps > 0; steps--) {
            world = &worlds[random_below(&seed, COUNT(worlds))];
            bool is_busy = scheduler_stats(world->scheduler).running +
                               scheduler_stats(world->scheduler).waiting >
                           0;
            assert_int_equal(run_step(ROWS_MAX) != NULL, is_busy);
        }
    }
    close_sharing_worlds();
}

TEST(a_busy_model_borrows_pages_and_gives_them_back_at_once) {
    open_sharing_worlds();
    Scheduler *borrower = worlds[1].scheduler;

    world = &worlds[1];
    for (uint32_t i = 1; i <= 4; i++) {
        uint32_t prompt[130] = {i};
        submit(
            (RequestSpec){.prompt = {prompt, COUNT(prompt)}, .max_tokens = 60, .logprobs = true});
    }
    for (uint32_t steps = 0; steps < 20; steps++) run_step(ROWS_MAX);
    assert_int_equal(scheduler_stats(borrower).kv_tokens_used, 3 * 160);
    assert_int_equal(scheduler_stats(borrower).pauses, 0);

    world = &worlds[2];
    submit(plain(199, 1));
    assert_non_null(run_step(ROWS_MAX));
    assert_int_equal(scheduler_stats(borrower).pauses, 1);
    close_sharing_worlds();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_of_requests_finishes_with_the_right_tokens),
        cmocka_unit_test(a_stream_moves_in_every_step_of_a_long_prompt),
        cmocka_unit_test(prompts_that_arrive_together_share_their_prefix),
        cmocka_unit_test(snapshots_serve_a_repeat_a_next_turn_and_a_shared_start),
        cmocka_unit_test(streams_are_spread_evenly_as_they_come_and_go),
        cmocka_unit_test(a_prompt_is_cut_to_fill_the_pipeline),
        cmocka_unit_test(a_prefix_in_flight_is_not_computed_again),
        cmocka_unit_test(models_that_share_a_pool_finish_with_the_right_tokens),
        cmocka_unit_test(a_busy_model_borrows_pages_and_gives_them_back_at_once),
        cmocka_unit_test(cancelling_frees_the_pages_before_the_next_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
