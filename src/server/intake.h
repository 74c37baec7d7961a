/* intake.h: the thread that parses, renders and tokenizes, so that no stream waits for that.
 * It reads one body at a time, in the one workspace. Only the HTTP thread calls it. */
#ifndef SNUG_SERVER_INTAKE_H
#define SNUG_SERVER_INTAKE_H

#include <pthread.h>

#include "base/waker.h"
#include "server/api.h"
#include "server/catalog.h"

typedef struct IntakeTask {
    const Api *api;
    const Catalog *catalog;
    OfferSet allowed;
    Text body;
    Arena workspace;
} IntakeTask;

typedef struct IntakeResult {
    bool is_accepted;
    uint32_t offer;
    Draft draft;
    Refusal refusal;
} IntakeResult;

typedef struct Intake {
    pthread_t thread;
    Waker *waker;

    pthread_mutex_t lock; /* Guards the two flags. */
    pthread_cond_t changed;
    bool is_busy; /* While it is, the task and the result belong to the intake thread. */
    bool is_stopping;

    IntakeTask task;
    IntakeResult result;
} Intake;

/* What the thread does with a task. */
void intake_read(IntakeTask *task, IntakeResult *result);

bool intake_start(Intake *intake, Waker *waker, Error *err);

/* Waits for the body that is being read. */
void intake_stop(Intake *intake);

/* Ends the last result's life. The waker is woken when the new one is there. */
void intake_begin(Intake *intake, const IntakeTask *task);

/* NULL until the task is done. */
const IntakeResult *intake_result(Intake *intake);

#endif
