/* queue.h: a request's way through the planned memory. HTTP thread only.
 *
 * A job takes room for its body, then the workspace, then its whole share of its model's request
 * memory, each in order of arrival. One that finds no room for its share lets go of the workspace,
 * and is read again once it has the room. So jobs cannot deadlock, none is overtaken for being
 * large, and a busy model does not hold up the others. */
#ifndef SNUG_SERVER_QUEUE_H
#define SNUG_SERVER_QUEUE_H

#include "server/block_pool.h"
#include "server/intake.h"
#include "server/reply.h"
#include "server/server.h"

#define JOBS_MAX 384

typedef enum JobState {
    JOB_NEEDS_BODY_ROOM,
    JOB_UPLOADING,
    JOB_NEEDS_INTAKE,
    JOB_IN_INTAKE,
    JOB_NEEDS_REPLY_ROOM,
    JOB_RUNNING,
    JOB_REFUSED,
} JobState;

typedef struct Job {
    JobState state;
    const Api *api;
    OfferSet allowed;
    double arrived_at; /* When its body was whole. */

    /* Where a refusal goes. NULL once the job's owner has left. */
    Refusal *refusal;

    size_t body_bytes_max;
    size_t body_length;
    Block body;

    uint32_t offer; /* These three are known once it has been read. */
    bool streams;
    size_t share_bytes;
    Block share;
    Reply *reply; /* In the share, while running. */
} Job;

typedef struct Queue {
    Waker *waker;
    Intake intake;

    const Service *service;
    const Catalog *catalog;
    BlockPool bodies;
    BlockPool shares[OFFERS_MAX];
    Job *in_workspace;

    Job jobs[JOBS_MAX];
    Job *line[JOBS_MAX]; /* The first `count` in order of arrival, then the unused. */
    uint32_t count;
} Queue;

/* The queue must be zeroed. */
bool queue_start(Queue *queue, Waker *waker, Error *err);
void queue_stop(Queue *queue);

/* Before the first job. */
void queue_serve(Queue *queue, const Service *service, const Catalog *catalog);

/* NULL when the queue is full. `refusal` is written to if the job reaches JOB_REFUSED. */
Job *queue_admit(Queue *queue, const Api *api, OfferSet allowed, size_t body_bytes_max,
                 Refusal *refusal);

/* These two are for JOB_UPLOADING. False when the body is larger than the job was admitted for. */
bool job_upload(Job *job, Text piece);
void job_end_upload(Job *job);

/* Every owner ends with this, in any state. The job stays until no other thread is using it. */
void job_leave(Job *job);

/* Moves every job as far as it can go. */
void queue_advance(Queue *queue);

bool queue_has_job_in(const Queue *queue, JobState state);

#endif
