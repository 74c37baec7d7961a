#include "server/queue.h"

#include "base/os.h"

bool queue_start(Queue *queue, Waker *waker, Error *err) {
    queue->waker = waker;
    for (size_t i = 0; i < JOBS_MAX; i++) queue->line[i] = &queue->jobs[i];
    return intake_start(&queue->intake, waker, err);
}

void queue_stop(Queue *queue) {
    CHECK(queue->count == 0);
    intake_stop(&queue->intake);
}

void queue_serve(Queue *queue, const Service *service, const Catalog *catalog) {
    queue->service = service;
    queue->bodies = block_pool_over(service->memory.bodies);
    queue->catalog = catalog;

    for (uint32_t i = 0; i < catalog->count; i++)
        queue->shares[i] = block_pool_over(catalog->offers[i].requests);
}

static Job *first_in(const Queue *queue, JobState state) {
    for (uint32_t i = 0; i < queue->count; i++)
        if (queue->line[i]->state == state) return queue->line[i];
    return NULL;
}

bool queue_has_job_in(const Queue *queue, JobState state) {
    return first_in(queue, state) != NULL;
}

static void grant_body_room(Queue *queue) {
    for (uint32_t i = 0; i < queue->count; i++) {
        Job *job = queue->line[i];
        if (job->state != JOB_NEEDS_BODY_ROOM) continue;

        if (!block_pool_take(&queue->bodies, job->body_bytes_max, &job->body)) return;
        job->state = JOB_UPLOADING;
    }
}

Job *queue_admit(Queue *queue, const Api *api, OfferSet allowed, size_t body_bytes_max,
                 Refusal *refusal) {
    CHECK(body_bytes_max <= queue->bodies.size);
    if (queue->count == JOBS_MAX) return NULL;

    Job *job = queue->line[queue->count++];
    *job =
        (Job){.api = api, .allowed = allowed, .refusal = refusal, .body_bytes_max = body_bytes_max};

    grant_body_room(queue);
    return job;
}

bool job_upload(Job *job, Text piece) {
    CHECK(job->state == JOB_UPLOADING);
    if (piece.length > job->body.size - job->body_length) return false;

    memcpy(job->body.base + job->body_length, piece.data, piece.length);
    job->body_length += piece.length;
    return true;
}

void job_end_upload(Job *job) {
    CHECK(job->state == JOB_UPLOADING);
    block_shrink(&job->body, job->body_length);
    job->arrived_at = os_seconds();
    job->state = JOB_NEEDS_INTAKE;
}

void job_leave(Job *job) {
    job->refusal = NULL;
    if (job->state == JOB_RUNNING) reply_cancel(job->reply);
}

static bool is_done_with(const Job *job) {
    if (job->refusal || job->state == JOB_IN_INTAKE) return false;
    return job->state != JOB_RUNNING || reply_is_released(job->reply);
}

static void remove_finished(Queue *queue) {
    uint32_t kept = 0;

    for (uint32_t i = 0; i < queue->count; i++) {
        Job *job = queue->line[i];

        if (is_done_with(job)) {
            block_pool_give(&queue->bodies, &job->body);
            block_pool_give(&queue->shares[job->offer], &job->share);
        } else {
            queue->line[i] = queue->line[kept];
            queue->line[kept++] = job;
        }
    }
    queue->count = kept;
}

static bool size_share(const Queue *queue, Job *job, const IntakeResult *result) {
    if (!result->is_accepted) {
        *job->refusal = result->refusal;
        return false;
    }

    /* A job that is read again was taken before, and gets the engine's grace period. */
    bool is_new = job->share_bytes == 0;
    if (is_new && result->draft.spec_count > 0 &&
        !check_available(queue->catalog->offers[result->offer].model, job->refusal))
        return false;

    Arena measure = {0};
    reply_layout(&measure, job->api, &result->draft);
    job->offer = result->offer;
    job->streams = result->draft.streams;
    job->share_bytes = measure.used;

    size_t room = queue->shares[job->offer].size;
    if (job->share_bytes <= room) return true;

    return refuse(job->refusal, HTTP_BAD_REQUEST, "request_too_large",
                  "the request needs %s, and the plan has %s for all requests; split it, "
                  "or ask for fewer choices, tokens or logprobs",
                  size_text(job->share_bytes).text, size_text(room).text);
}

/* Whether a job before this one is waiting for the same model's memory. */
static bool must_give_way(const Queue *queue, const Job *job) {
    for (uint32_t i = 0; queue->line[i] != job; i++)
        if (queue->line[i]->state == JOB_NEEDS_REPLY_ROOM && queue->line[i]->offer == job->offer)
            return true;
    return false;
}

static bool take_share(Queue *queue, Job *job) {
    BlockPool *pool = &queue->shares[job->offer];
    if (job->share.base && job->share.size >= job->share_bytes) return true;

    /* A template that tells the time can make a second reading longer than the first. */
    block_pool_give(pool, &job->share);
    return !must_give_way(queue, job) && block_pool_take(pool, job->share_bytes, &job->share);
}

static void start_reply(Queue *queue, Job *job, const Draft *draft) {
    Arena share = {.base = job->share.base, .size = job->share.size};
    job->reply = reply_layout(&share, job->api, draft);
    job->state = JOB_RUNNING;

    reply_start(job->reply, queue->catalog->offers[job->offer].model->engine, queue->waker,
                job->arrived_at);
}

static void collect_from_intake(Queue *queue) {
    Job *job = queue->in_workspace;
    const IntakeResult *result = job ? intake_result(&queue->intake) : NULL;
    if (!result) return;
    queue->in_workspace = NULL;

    if (!job->refusal || !size_share(queue, job, result))
        job->state = JOB_REFUSED;
    else if (take_share(queue, job))
        start_reply(queue, job, &result->draft);
    else
        job->state = JOB_NEEDS_REPLY_ROOM;

    if (job->state != JOB_NEEDS_REPLY_ROOM) block_pool_give(&queue->bodies, &job->body);
}

static void grant_reply_room(Queue *queue) {
    for (uint32_t i = 0; i < queue->count; i++) {
        Job *job = queue->line[i];
        if (job->state == JOB_NEEDS_REPLY_ROOM && take_share(queue, job))
            job->state = JOB_NEEDS_INTAKE;
    }
}

static void hand_to_intake(Queue *queue) {
    Job *job = queue->in_workspace ? NULL : first_in(queue, JOB_NEEDS_INTAKE);
    if (!job) return;

    job->state = JOB_IN_INTAKE;
    queue->in_workspace = job;

    IntakeTask task = {
        .api = job->api,
        .catalog = queue->catalog,
        .allowed = job->allowed,
        .body = {(const char *)job->body.base, job->body_length},
        .workspace = queue->service->memory.workspace,
    };
    intake_begin(&queue->intake, &task);
}

/* Each step frees what the ones after it wait for, so one round is enough. */
void queue_advance(Queue *queue) {
    collect_from_intake(queue);
    remove_finished(queue);
    grant_reply_room(queue);
    hand_to_intake(queue);
    grant_body_room(queue);
}
