#include "engine/roster.h"

static void recall_pages(void *roster) {
    roster_pause_newest(roster);
}

Roster *roster_layout(Arena *arena, EngineSizes sizes, bool has_states) {
    size_t table_length = pages_for(sizes.max_model_len);
    CHECK(sizes.kv_tokens / KV_PAGE_TOKENS >= table_length);

    Roster *roster = arena_take(arena, 1, sizeof *roster);
    Cache cache = {.has_states = has_states, .forgets_prefixes = sizes.forgets_prefixes};
    cache.pool = kv_pool_layout(arena, sizes.kv_tokens / KV_PAGE_TOKENS,
                                engine_kv_tokens_max(sizes) / KV_PAGE_TOKENS,
                                (Recall){recall_pages, roster});
    if (has_states && !sizes.forgets_prefixes)
        cache.snapshots = snapshots_layout(arena, engine_snapshot_count(sizes));

    Sequence **running = arena_take(arena, sizes.max_num_seqs, sizeof(Sequence *));
    Sequence *sequences = arena_take(arena, sizes.max_num_seqs, sizeof *sequences);
    uint32_t *tables = arena_take(arena, sizes.max_num_seqs, table_length * sizeof *tables);
    if (arena_is_measuring(arena)) return NULL;

    for (uint32_t i = 0; i < sizes.max_num_seqs; i++) {
        sequences[i] = (Sequence){.pages = tables + i * table_length, .slot = i};
        running[i] = &sequences[i];
    }
    *roster = (Roster){.cache = cache, .running = running, .running_max = sizes.max_num_seqs};
    return roster;
}

/* Entering the running set. */

static void note_first_start(Roster *roster, const Sequence *sequence) {
    Request *request = sequence->request;

    request->has_run = true;
    timings_note_start(request);
    request->cached_tokens = sequence->computed;
    roster->totals.prompt_tokens += request->length;
    roster->totals.cached_tokens += sequence->computed;
}

Sequence *roster_admit(Roster *roster, uint32_t *restore) {
    Request *request = roster->waiting.first;
    if (roster->waiting.count == 0 || request->steps_in_flight > 0) return NULL;

    /* One that is leaving may have a mask in flight, and only so many masks last. */
    if (roster->running_count + roster->leaving.count >= roster->running_max) return NULL;

    /* A spare page for each running request, or the newcomer would soon be paused again. */
    Sequence *sequence = roster->running[roster->running_count];
    if (!sequence_start(sequence, &roster->cache, request, roster->running_count, restore))
        return NULL;

    if (!request->has_run) note_first_start(roster, sequence);
    queue_pop(&roster->waiting);
    roster->running_count++;
    return sequence;
}

/* Leaving it. */

static Request *remove_running(Roster *roster, uint32_t index) {
    Sequence **running = roster->running;
    Sequence *removed = running[index];
    Request *request = removed->request;
    sequence_release(removed, &roster->cache);

    roster->running_count--;
    memmove(&running[index], &running[index + 1],
            (roster->running_count - index) * sizeof(Sequence *));
    running[roster->running_count] = removed;
    return request;
}

static void put_back_newest(Roster *roster) {
    queue_push_front(&roster->waiting, remove_running(roster, roster->running_count - 1));
}

void roster_pause_newest(Roster *roster) {
    put_back_newest(roster);
    roster->totals.pauses++;
}

/* Snapshots are named after cached pages, so none of them is found again. */
void roster_forget_cache(Roster *roster) {
    while (roster->running_count > 0) put_back_newest(roster);
    kv_pool_forget(roster->cache.pool);
}

/* Leaving the engine. */

static void notify(Roster *roster, Request *request, bool released) {
    timings_note_progress(&roster->timings, request, released);

    Listener listener = request->listener;
    if (listener.notify) listener.notify(listener.context, released);
}

void roster_notify(Roster *roster, Request *request) {
    notify(roster, request, false);
}

static void let_go(Roster *roster, Request *request) {
    if (request->steps_in_flight > 0)
        queue_push(&roster->leaving, request);
    else
        notify(roster, request, true);
}

void roster_release_finished(Roster *roster) {
    for (uint32_t left = roster->leaving.count; left > 0; left--)
        let_go(roster, queue_pop(&roster->leaving));

    for (uint32_t i = roster->running_count; i-- > 0;)
        if (request_has_finished(roster->running[i]->request))
            let_go(roster, remove_running(roster, i));

    /* A paused request may be finished by a step that was in flight. */
    for (uint32_t left = roster->waiting.count; left > 0; left--) {
        Request *request = queue_pop(&roster->waiting);

        if (request_has_finished(request))
            let_go(roster, request);
        else
            queue_push(&roster->waiting, request);
    }
}

static void cancel(Request *request, bool regardless, Engine *culprit) {
    if (!regardless && !atomic_load(&request->cancelled)) return;

    request->given_up_by = culprit;
    request_finish(request, FINISH_CANCELLED);
}

static void drop(Roster *roster, bool all, Engine *culprit) {
    for (uint32_t i = 0; i < roster->running_count; i++)
        cancel(roster->running[i]->request, all, culprit);
    for (Request *request = roster->waiting.first; request; request = request->next)
        cancel(request, all, culprit);

    roster_release_finished(roster);
}

void roster_drop_cancelled(Roster *roster) {
    drop(roster, false, NULL);
}

void roster_drop_all(Roster *roster, Engine *culprit) {
    drop(roster, true, culprit);
}
