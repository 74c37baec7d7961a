#include "engine/scheduler.h"

#include "engine/sequence.h"

struct Scheduler {
    EngineSizes sizes;
    Cache cache;
    RequestQueue waiting;
    EngineStats totals;
    Timings timings;

    Sequence
        *running; /* Oldest first. Those past the count are spare, with their tables and slots. */
    uint32_t running_count;

    Step step;
    uint32_t *tokens;
    uint32_t *row_spans;
    Span *spans;
    Sequence **span_sequences;
    Sample *samples;
    SlotCopy *restores;
    SlotCopy *saves;
};

static void pause_newest(void *context);

Scheduler *scheduler_layout(Arena *arena, EngineSizes sizes, bool has_states) {
    size_t rows = sizes.max_num_batched_tokens;
    size_t table_length = pages_for(sizes.max_model_len);
    CHECK(sizes.kv_tokens / KV_PAGE_TOKENS >= table_length);

    Scheduler scheduler = {
        .sizes = sizes,
        .cache = {.has_states = has_states, .forgets_prefixes = sizes.forgets_prefixes}};
    Scheduler *kept = arena_take(arena, 1, sizeof *kept);
    scheduler.cache.pool =
        kv_pool_layout(arena, sizes.kv_tokens / KV_PAGE_TOKENS,
                       engine_kv_tokens_max(sizes) / KV_PAGE_TOKENS, (Recall){pause_newest, kept});
    if (has_states && !sizes.forgets_prefixes)
        scheduler.cache.snapshots = snapshots_layout(arena, engine_snapshot_count(sizes));

    scheduler.running = arena_take(arena, sizes.max_num_seqs, sizeof(Sequence));
    scheduler.tokens = arena_take(arena, rows, sizeof(uint32_t));
    scheduler.row_spans = arena_take(arena, rows, sizeof(uint32_t));
    scheduler.spans = arena_take(arena, sizes.max_num_seqs, sizeof(Span));
    scheduler.span_sequences = arena_take(arena, sizes.max_num_seqs, sizeof(Sequence *));
    scheduler.samples = arena_take(arena, rows, sizeof(Sample));

    scheduler.restores = arena_take(arena, sizes.max_num_seqs, sizeof(SlotCopy));
    scheduler.saves = arena_take(arena, sizes.max_num_seqs, sizeof(SlotCopy));

    uint32_t *tables = arena_take(arena, sizes.max_num_seqs, table_length * sizeof *tables);
    if (arena_is_measuring(arena)) return NULL;

    for (uint32_t i = 0; i < sizes.max_num_seqs; i++)
        scheduler.running[i] = (Sequence){.pages = tables + i * table_length, .slot = i};
    *kept = scheduler;
    return kept;
}

KvPool *scheduler_pool(Scheduler *scheduler) {
    return scheduler->cache.pool;
}

void scheduler_add(Scheduler *scheduler, Request *request) {
    const RequestSpec *spec = &request->spec;
    CHECK((size_t)spec->prompt.count + spec->max_tokens <= scheduler->sizes.max_model_len);
    queue_push(&scheduler->waiting, request);
}

/* Leaving the running set. */

static Request *remove_running(Scheduler *scheduler, uint32_t index) {
    Sequence *running = scheduler->running;
    Sequence removed = running[index];
    sequence_release(&removed, &scheduler->cache);

    scheduler->running_count--;
    memmove(&running[index], &running[index + 1],
            (scheduler->running_count - index) * sizeof *running);
    running[scheduler->running_count] = removed;
    return removed.request;
}

static void notify(Scheduler *scheduler, Request *request, bool released) {
    timings_note_progress(&scheduler->timings, request, released);

    Listener listener = request->listener;
    if (listener.notify) listener.notify(listener.context, released);
}

static void tell_of_step_end(const Scheduler *scheduler) {
    for (uint32_t i = 0; i < scheduler->running_count; i++) {
        Listener listener = scheduler->running[i].request->listener;
        if (listener.step_ended) listener.step_ended(listener.context);
    }
}

static void release_finished(Scheduler *scheduler) {
    for (uint32_t i = scheduler->running_count; i-- > 0;)
        if (request_progress(scheduler->running[i].request).finish != FINISH_NONE)
            notify(scheduler, remove_running(scheduler, i), true);
}

void scheduler_drop_cancelled(Scheduler *scheduler, bool all) {
    for (uint32_t i = 0; i < scheduler->running_count; i++) {
        Request *request = scheduler->running[i].request;
        if (all || atomic_load(&request->cancelled)) request_finish(request, FINISH_CANCELLED);
    }
    release_finished(scheduler);

    for (uint32_t left = scheduler->waiting.count; left > 0; left--) {
        Request *request = queue_pop(&scheduler->waiting);

        if (all || atomic_load(&request->cancelled)) {
            request_finish(request, FINISH_CANCELLED);
            notify(scheduler, request, true);
        } else {
            queue_push(&scheduler->waiting, request);
        }
    }
}

static void pause_newest(void *context) {
    Scheduler *scheduler = context;
    queue_push_front(&scheduler->waiting, remove_running(scheduler, scheduler->running_count - 1));
    scheduler->totals.pauses++;
}

/* Entering it. */

/* Snapshots lie in the slots after those of the sequences. */
static uint32_t snapshot_slot(const Scheduler *scheduler, uint32_t snapshot) {
    return scheduler->sizes.max_num_seqs + snapshot;
}

/* Starts the first waiting request, with pages for all the tokens that it has so far. */
static Sequence *admit(Scheduler *scheduler) {
    if (scheduler->waiting.count == 0 || scheduler->running_count == scheduler->sizes.max_num_seqs)
        return NULL;

    Request *request = scheduler->waiting.first;
    Sequence *sequence = &scheduler->running[scheduler->running_count];

    /* A spare page for each running request, or the newcomer would soon be paused again. */
    uint32_t snapshot = NO_SNAPSHOT;
    if (!sequence_start(sequence, &scheduler->cache, request, scheduler->running_count, &snapshot))
        return NULL;

    if (snapshot != NO_SNAPSHOT)
        scheduler->restores[scheduler->step.restore_count++] =
            (SlotCopy){snapshot_slot(scheduler, snapshot), sequence->slot};

    if (!request->has_run) {
        request->has_run = true;
        timings_note_start(request);
        request->cached_tokens = sequence->computed;
        scheduler->totals.prompt_tokens += request->length;
        scheduler->totals.cached_tokens += sequence->computed;
    }

    queue_pop(&scheduler->waiting);
    scheduler->running_count++;
    return sequence;
}

/* Building a step. */

/* Asks for the logits of `row`, if anything is wanted of the token at `position`. */
static void add_sample(Scheduler *scheduler, const Request *request, uint32_t row,
                       uint32_t position) {
    const RequestSpec *spec = &request->spec;
    bool draws = position >= request->length && spec->max_tokens > 0;
    bool scores = position < spec->prompt.count && position >= request->next_scored;
    bool embeds = position == request->length && spec->embedding_dims > 0;
    if (!draws && !scores && !embeds) return;

    scheduler->samples[scheduler->step.sample_count++] = (Sample){
        .row = row,
        .position = position,
        .tokens = request->tokens,
        .prompt_count = spec->prompt.count,
        .sampling = draws ? &spec->sampling : NULL,
        .wants_hidden = embeds,
        .wants_logprobs = spec->logprobs,
        .top_count = spec->top_logprobs,
    };
}

/* Returns the rows that it took. */
static uint32_t add_span(Scheduler *scheduler, Sequence *sequence, uint32_t rows_max) {
    uint32_t row_count = sequence_next_rows(sequence, &scheduler->cache, rows_max);
    if (sequence->saving != NO_SNAPSHOT)
        scheduler->saves[scheduler->step.save_count++] =
            (SlotCopy){sequence->slot, snapshot_slot(scheduler, sequence->saving)};

    Batch *batch = &scheduler->step.batch;
    uint32_t span = batch->span_count++;

    scheduler->span_sequences[span] = sequence;
    scheduler->spans[span] =
        (Span){batch->row_count, row_count, sequence->computed, sequence->pages, sequence->slot};

    for (uint32_t i = 0; i < row_count; i++) {
        uint32_t row = batch->row_count++;
        uint32_t position = sequence->computed + i;

        scheduler->tokens[row] = sequence->request->tokens[position];
        scheduler->row_spans[row] = span;
        add_sample(scheduler, sequence->request, row, position + 1);
    }
    return row_count;
}

/* An even share of the rows that drafts may fill. */
static uint32_t drafts_for_each(const Scheduler *scheduler) {
    if (!scheduler->sizes.speculates) return 0;

    uint32_t rows = min_u32(DRAFT_STEP_ROWS, scheduler->sizes.max_num_batched_tokens);
    uint32_t claimants = scheduler->running_count + (scheduler->waiting.count > 0);
    return max_u32(rows / max_u32(claimants, 1), 1) - 1;
}

/* Only newer requests are paused, and those are not in the step yet. */
static void add_streams(Scheduler *scheduler) {
    uint32_t drafts = drafts_for_each(scheduler);

    for (uint32_t i = 0; i < scheduler->running_count; i++) {
        Sequence *sequence = &scheduler->running[i];
        if (scheduler->step.batch.row_count == scheduler->sizes.max_num_batched_tokens) return;
        if (sequence_tokens_left(sequence) != 1) continue;

        if (sequence->page_count < pages_for(sequence->request->length)) {
            while (i < scheduler->running_count && !kv_pool_secure(scheduler->cache.pool, 1))
                pause_newest(scheduler);
            if (i == scheduler->running_count) return;

            sequence->pages[sequence->page_count++] = kv_pool_take(scheduler->cache.pool);
        }

        if (drafts > 0) sequence_draft(sequence, &scheduler->cache, drafts);
        add_span(scheduler, sequence, 1 + sequence->drafted);
    }
}

static void add_chunk(Scheduler *scheduler, Sequence *sequence, uint32_t budget) {
    scheduler->step.prefill_rows +=
        add_span(scheduler, sequence, budget - scheduler->step.prefill_rows);
}

static void add_prompts(Scheduler *scheduler, uint32_t budget) {
    for (uint32_t i = 0; i < scheduler->running_count && scheduler->step.prefill_rows < budget; i++)
        if (sequence_tokens_left(&scheduler->running[i]) > 1)
            add_chunk(scheduler, &scheduler->running[i], budget);

    /* Admitting only what can start now lets the rest hit the prefixes computed meanwhile. */
    while (scheduler->step.prefill_rows < budget) {
        Sequence *sequence = admit(scheduler);
        if (!sequence) return;
        add_chunk(scheduler, sequence, budget);
    }
}

const Step *scheduler_build(Scheduler *scheduler, uint32_t chunk_rows, bool others_wait) {
    Step *step = &scheduler->step;
    *step = (Step){
        .batch = {.tokens = scheduler->tokens,
                  .row_spans = scheduler->row_spans,
                  .spans = scheduler->spans},
        .samples = scheduler->samples,
        .restores = scheduler->restores,
        .saves = scheduler->saves,
    };

    add_streams(scheduler);

    /* Prompts get at least the rows that streams have, or a full batch would starve them. */
    uint32_t streams = step->batch.row_count;
    uint32_t budget = scheduler->sizes.max_num_batched_tokens - streams;
    if (streams > 0 || others_wait) budget = min_u32(budget, max_u32(chunk_rows, streams));
    add_prompts(scheduler, budget);

    return step->batch.row_count > 0 ? step : NULL;
}

void scheduler_add_masks(Scheduler *scheduler, const Ending *ending) {
    for (uint32_t i = 0; i < scheduler->step.sample_count; i++) {
        Sample *sample = &scheduler->samples[i];
        const Sequence *sequence = scheduler->span_sequences[scheduler->row_spans[sample->row]];
        if (sample->sampling) sample->mask = request_mask(sequence->request, ending);
    }
}

/* Taking its results. */

/* False from the first wrong guess of a draft on, and once the answer has ended. */
static bool follows_real_tokens(const Scheduler *scheduler, const Request *request,
                                const Sample *sample) {
    return sample->position <= request->length &&
           scheduler->tokens[sample->row] == request->tokens[sample->position - 1] &&
           request_progress(request).finish == FINISH_NONE;
}

static void advance_span(Scheduler *scheduler, Sequence *sequence, uint32_t rows) {
    uint32_t drafted = sequence->drafted;
    uint32_t accepted = sequence_settle_draft(sequence);

    scheduler->totals.drafted_tokens += drafted;
    scheduler->totals.accepted_tokens += accepted;
    sequence_advance(sequence, &scheduler->cache, rows - drafted + accepted);

    if (sequence->request->spec.max_tokens == 0 && sequence_tokens_left(sequence) == 0)
        request_finish(sequence->request, FINISH_LENGTH);
}

void scheduler_apply(Scheduler *scheduler, const SampleResult *results, const Ending *ending) {
    const Step *step = &scheduler->step;

    for (uint32_t i = 0; i < step->sample_count; i++) {
        const Sample *sample = &step->samples[i];
        Request *request = scheduler->span_sequences[scheduler->row_spans[sample->row]]->request;
        if (!follows_real_tokens(scheduler, request, sample)) continue;

        request_accept(request, sample, &results[i], ending);
        if (!sample->sampling) continue;

        scheduler->totals.generated_tokens++;
        if (request_progress(request).finish == FINISH_NONE) notify(scheduler, request, false);
    }

    for (uint32_t i = 0; i < step->batch.span_count; i++)
        advance_span(scheduler, scheduler->span_sequences[i], scheduler->spans[i].row_count);

    scheduler->totals.steps++;
    tell_of_step_end(scheduler);
    release_finished(scheduler);
}

EngineStats scheduler_stats(const Scheduler *scheduler) {
    EngineStats stats = scheduler->totals;
    stats.running = scheduler->running_count;
    stats.waiting = scheduler->waiting.count;
    stats.kv_tokens_used = kv_pool_held(scheduler->cache.pool) * KV_PAGE_TOKENS;
    return stats;
}

const Timings *scheduler_timings(const Scheduler *scheduler) {
    return &scheduler->timings;
}
