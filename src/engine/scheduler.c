#include "engine/scheduler.h"

/* Prompts are not cut finer than this to fill a pipeline: each step reads the weights again. */
#define SPREAD_ROWS_MIN 64

struct Scheduler {
    EngineSizes sizes;
    Roster *roster;

    Flight *flights; /* A ring. */
    uint32_t oldest;
    uint32_t flight_count;
};

Scheduler *scheduler_layout(Arena *arena, EngineSizes sizes, bool has_states) {
    Scheduler scheduler = {.sizes = sizes};
    scheduler.roster = roster_layout(arena, sizes, has_states);
    scheduler.flights = arena_take(arena, engine_depth_max(sizes), sizeof(Flight));

    for (uint32_t i = 0; i < engine_depth_max(sizes); i++) {
        Flight flight = flight_layout(arena, sizes);
        if (scheduler.flights) scheduler.flights[i] = flight;
    }
    return arena_keep(arena, &scheduler, sizeof scheduler);
}

Roster *scheduler_roster(const Scheduler *scheduler) {
    return scheduler->roster;
}

KvPool *scheduler_pool(const Scheduler *scheduler) {
    return scheduler->roster->cache.pool;
}

void scheduler_add(Scheduler *scheduler, Request *request) {
    const RequestSpec *spec = &request->spec;
    CHECK((size_t)spec->prompt.count + spec->max_tokens <= scheduler->sizes.max_model_len);
    queue_push(&scheduler->roster->waiting, request);
}

/* Steps in flight. */

static Flight *flight_at(const Scheduler *scheduler, uint32_t age_rank) {
    return &scheduler->flights[(scheduler->oldest + age_rank) % engine_depth_max(scheduler->sizes)];
}

bool scheduler_is_full(const Scheduler *scheduler) {
    return scheduler->flight_count == engine_depth_max(scheduler->sizes);
}

const Flight *scheduler_oldest(const Scheduler *scheduler) {
    return scheduler->flight_count > 0 ? flight_at(scheduler, 0) : NULL;
}

/* Whether a step's rows count as cached once it is built. With one step at a time they do once it
 * is back, so that it needs no tables of its own, and its pages may be made of shared blocks. */
static bool runs_ahead(const Scheduler *scheduler) {
    return engine_depth_max(scheduler->sizes) > 1;
}

static void count_as_cached(const Scheduler *scheduler, const Flight *flight) {
    for (uint32_t i = 0; i < flight->step.batch.span_count; i++) {
        const SpanOwner *owner = &flight->owners[i];
        CHECK(owner->sequence->request == owner->request);
        sequence_advance(owner->sequence, &scheduler->roster->cache,
                         flight->spans[i].row_count - owner->drafted);
    }
}

static bool has_streams_in_flight(const Scheduler *scheduler) {
    for (uint32_t i = 0; i < scheduler->flight_count; i++) {
        const Step *step = &flight_at(scheduler, i)->step;
        if (step->batch.row_count > step->prefill_rows) return true;
    }
    return false;
}

/* Building a step. */

typedef struct Builder {
    EngineSizes sizes;
    Roster *roster;
    Flight *flight;
    uint32_t depth;
    uint32_t free_places; /* In the pipeline, this step's among them. */
} Builder;

/* Snapshots lie in the slots after those of the sequences. */
static uint32_t snapshot_slot(const Builder *builder, uint32_t snapshot) {
    return builder->sizes.max_num_seqs + snapshot;
}

/* Returns the rows that it took. */
static uint32_t add_span(const Builder *builder, Sequence *sequence, uint32_t rows_max) {
    Flight *flight = builder->flight;
    uint32_t row_count = sequence_next_rows(sequence, &builder->roster->cache, rows_max);

    if (sequence->saving != NO_SNAPSHOT)
        flight->saves[flight->step.save_count++] =
            (SlotCopy){sequence->slot, snapshot_slot(builder, sequence->saving)};

    flight_add_span(flight, sequence, row_count);
    return row_count;
}

/* An even share of the rows that drafts may fill. */
static uint32_t drafts_for_each(const Builder *builder) {
    if (!builder->sizes.speculates) return 0;

    const Roster *roster = builder->roster;
    uint32_t rows = min_u32(DRAFT_STEP_ROWS, builder->sizes.max_num_batched_tokens);
    uint32_t claimants = roster->running_count + (roster->waiting.count > 0);
    uint32_t in_a_step = (uint32_t)divide_up(max_u32(claimants, 1), builder->depth);
    return max_u32(rows / in_a_step, 1) - 1;
}

/* An even share of all streams, and less if the free places would otherwise go empty. */
static uint32_t streams_for_a_step(const Builder *builder) {
    uint32_t ready = 0;
    uint32_t in_flight = 0;

    for (uint32_t i = 0; i < builder->roster->running_count; i++) {
        uint32_t left = sequence_tokens_left(builder->roster->running[i]);
        ready += left == 1;
        in_flight += left == 0;
    }
    return (uint32_t)min_size(divide_up(ready + in_flight, builder->depth),
                              divide_up(ready, builder->free_places));
}

/* False if it was paused itself. Only newer requests are, and those are not in the step yet. */
static bool find_next_page(Roster *roster, uint32_t index) {
    Sequence *sequence = roster->running[index];
    if (sequence->page_count >= pages_for(sequence->request->length)) return true;

    while (index < roster->running_count && !kv_pool_secure(roster->cache.pool, 1))
        roster_pause_newest(roster);
    if (index == roster->running_count) return false;

    sequence->pages[sequence->page_count++] = kv_pool_take(roster->cache.pool);
    return true;
}

static void add_streams(const Builder *builder) {
    Roster *roster = builder->roster;
    const Batch *batch = &builder->flight->step.batch;
    uint32_t drafts = drafts_for_each(builder);
    uint32_t share = streams_for_a_step(builder);

    for (uint32_t i = 0; i < roster->running_count && batch->span_count < share; i++) {
        Sequence *sequence = roster->running[i];
        uint32_t room = builder->sizes.max_num_batched_tokens - batch->row_count;
        if (sequence_tokens_left(sequence) != 1) continue;
        if (room == 0 || !find_next_page(roster, i)) return;

        if (drafts > 0) sequence_draft(sequence, &roster->cache, min_u32(drafts, room - 1));
        add_span(builder, sequence, 1 + sequence->drafted);
    }
}

/* An even share of the prompts' rows for each free place. */
static uint32_t prompt_rows_for_a_step(const Builder *builder) {
    if (builder->free_places == 1) return UINT32_MAX;

    const Roster *roster = builder->roster;
    size_t rows = 0;
    for (uint32_t i = 0; i < roster->running_count; i++)
        rows += sequence_tokens_left(roster->running[i]);
    for (const Request *request = roster->waiting.first; request; request = request->next)
        rows += request->length;

    size_t share = max_size(divide_up(rows, builder->free_places), SPREAD_ROWS_MIN);
    return (uint32_t)min_size(share, UINT32_MAX);
}

static void add_prompts(const Builder *builder, uint32_t budget) {
    Roster *roster = builder->roster;
    Flight *flight = builder->flight;
    uint32_t *rows = &flight->step.prefill_rows;

    for (uint32_t i = 0; i < roster->running_count && *rows < budget; i++)
        if (sequence_tokens_left(roster->running[i]) > 1)
            *rows += add_span(builder, roster->running[i], budget - *rows);

    /* Admitting only what can start now lets the rest hit the prefixes computed meanwhile. */
    while (*rows < budget) {
        uint32_t snapshot = NO_SNAPSHOT;
        Sequence *sequence = roster_admit(roster, &snapshot);
        if (!sequence) return;

        if (snapshot != NO_SNAPSHOT)
            flight->restores[flight->step.restore_count++] =
                (SlotCopy){snapshot_slot(builder, snapshot), sequence->slot};
        *rows += add_span(builder, sequence, budget - *rows);
    }
}

Flight *scheduler_build(Scheduler *scheduler, StepLimits limits) {
    CHECK(limits.depth <= engine_depth_max(scheduler->sizes));
    if (scheduler->flight_count >= limits.depth) return NULL;

    Flight *flight = flight_at(scheduler, scheduler->flight_count);
    Builder builder = {scheduler->sizes, scheduler->roster, flight, limits.depth,
                       .free_places = limits.depth - scheduler->flight_count};
    flight_begin(flight);
    add_streams(&builder);

    /* Prompts get at least the rows that streams have, or a full batch would starve them. */
    uint32_t streams = flight->step.batch.row_count;
    uint32_t budget = scheduler->sizes.max_num_batched_tokens - streams;
    if (streams > 0 || limits.others_wait || has_streams_in_flight(scheduler))
        budget = min_u32(budget, max_u32(limits.chunk_rows, streams));
    add_prompts(&builder, min_u32(budget, prompt_rows_for_a_step(&builder)));

    if (flight->step.batch.row_count == 0) return NULL;
    scheduler->flight_count++;
    if (runs_ahead(scheduler)) count_as_cached(scheduler, flight);
    return flight;
}

/* Taking its results. */

static const Flight *land_oldest(Scheduler *scheduler) {
    const Flight *flight = flight_at(scheduler, 0);
    scheduler->oldest = (scheduler->oldest + 1) % engine_depth_max(scheduler->sizes);
    scheduler->flight_count--;

    if (!runs_ahead(scheduler)) count_as_cached(scheduler, flight);
    for (uint32_t i = 0; i < flight->step.batch.span_count; i++)
        flight->owners[i].request->steps_in_flight--;
    return flight;
}

/* False from the first wrong guess of a draft on, and once the answer has ended. */
static bool follows_real_tokens(const Flight *flight, const Request *request,
                                const Sample *sample) {
    return sample->position <= request->length &&
           flight->tokens[sample->row] == request->tokens[sample->position - 1] &&
           !request_has_finished(request);
}

static void take_samples(Roster *roster, const Flight *flight, const SampleResult *results,
                         const Ending *ending) {
    for (uint32_t i = 0; i < flight->step.sample_count; i++) {
        const Sample *sample = &flight->samples[i];
        Request *request = flight_request_of(flight, sample);
        if (!follows_real_tokens(flight, request, sample)) continue;

        request_accept(request, sample, &results[i], ending);
        if (!sample->sampling) continue;

        roster->totals.generated_tokens++;
        if (!request_has_finished(request)) roster_notify(roster, request);
    }
}

static void end_span(Roster *roster, const SpanOwner *owner, const Span *span) {
    Request *request = owner->request;
    bool is_read = span->first_position + span->row_count == request->length;
    if (request->spec.max_tokens == 0 && is_read && !request_has_finished(request))
        request_finish(request, FINISH_LENGTH);

    /* Only a sequence's latest step has a draft. */
    if (owner->sequence->request != request || request->steps_in_flight > 0) return;

    roster->totals.drafted_tokens += owner->drafted;
    roster->totals.accepted_tokens += sequence_settle_draft(owner->sequence, &roster->cache);
}

void scheduler_apply(Scheduler *scheduler, const SampleResult *results, const Ending *ending) {
    Roster *roster = scheduler->roster;
    const Flight *flight = land_oldest(scheduler);
    uint32_t span_count = flight->step.batch.span_count;

    take_samples(roster, flight, results, ending);
    for (uint32_t i = 0; i < span_count; i++)
        end_span(roster, &flight->owners[i], &flight->spans[i]);

    for (uint32_t i = 0; i < span_count; i++) {
        Listener listener = flight->owners[i].request->listener;
        if (listener.step_ended) listener.step_ended(listener.context);
    }

    roster->totals.steps++;
    roster_release_finished(roster);
}

void scheduler_start_over(Scheduler *scheduler) {
    while (scheduler->flight_count > 0) land_oldest(scheduler);

    roster_forget_cache(scheduler->roster);
    roster_release_finished(scheduler->roster);
}

EngineStats scheduler_stats(const Scheduler *scheduler) {
    const Roster *roster = scheduler->roster;
    EngineStats stats = roster->totals;

    stats.running = roster->running_count + roster->leaving.count;
    stats.waiting = roster->waiting.count;
    stats.kv_tokens_used = kv_pool_held(roster->cache.pool) * KV_PAGE_TOKENS;
    return stats;
}
