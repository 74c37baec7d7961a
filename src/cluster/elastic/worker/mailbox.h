/* mailbox.h: all that passes between a worker's two threads. One computes and may be busy for
 * minutes; the other talks to the head, and so answers its pings meanwhile. */
#ifndef SNUG_CLUSTER_ELASTIC_WORKER_MAILBOX_H
#define SNUG_CLUSTER_ELASTIC_WORKER_MAILBOX_H

#include <pthread.h>

#include "base/waker.h"
#include "cluster/elastic/link/pieces.h"
#include "cluster/elastic/worker/tenancy.h"

typedef enum AskState {
    ASK_NONE,
    ASK_DUE,
    ASK_SENT,
    ASK_ANSWERED,
} AskState;

/* Step n of an order is in tray n % DESK_TRAYS. */
typedef struct StepCounts {
    uint64_t received;
    uint64_t taken;
    uint64_t computed;
    uint64_t returned;
} StepCounts;

/* What the head has asked for since its last order. */
typedef struct Duty {
    bool has_order;
    bool is_taken;
    uint32_t order;
    Lease lease;

    bool owes_ready;
    bool owes_room;
    Trays trays; /* From when the layers are loaded. */
    size_t lengths[DESK_TRAYS];
    StepCounts steps;
    Incoming step;
    Outgoing output;
} Duty;

typedef struct Mailbox {
    pthread_mutex_t lock;
    pthread_cond_t has_news; /* For the thread that computes. */
    Waker waker;             /* For the thread that talks. */

    Hello hello; /* As of now. */
    uint32_t loaded_percent;
    Duty duty;
    bool is_idle_too_long;

    AskState ask_state;
    Text request;
    Text answer;
    Incoming answer_pieces;
    char *answer_storage;

    bool has_ended;
    Error ending; /* With no message, it was asked to stop. */
} Mailbox;

bool mailbox_open(Mailbox *mailbox, Error *err);
void mailbox_close(Mailbox *mailbox);

/* From any thread. The first reason stays. */
void mailbox_end(Mailbox *mailbox, const Error *reason);
bool mailbox_has_ended(Mailbox *mailbox, Error *reason);

/* For the thread that talks. */

void mailbox_set_hello(Mailbox *mailbox, const Hello *hello);
Hello mailbox_hello(Mailbox *mailbox);
uint32_t mailbox_loaded_percent(Mailbox *mailbox);

/* An order, or a piece. False for a message that the head should not have sent. */
bool mailbox_deliver(Mailbox *mailbox, const Message *message, Error *err);

/* Sends what is due. False if `send` turned some of it down. */
bool mailbox_send_due(Mailbox *mailbox, bool (*send)(void *socket, const Message *), void *socket);

/* When the connection is lost. The layers stay loaded. */
void mailbox_forget_head(Mailbox *mailbox);

/* Has a worker that stands by look at its memory again. */
void mailbox_nudge(Mailbox *mailbox);

/* For the thread that computes. What it reports of an order that has been replaced is dropped. */

typedef enum JobKind {
    JOB_END,
    JOB_ORDER,
    JOB_STEP,
    JOB_MEASURE,
} JobKind;

typedef struct Job {
    JobKind kind;
    Lease lease;
    char *tray;
    size_t length;
} Job;

Job mailbox_wait(Mailbox *mailbox);

/* Before a load, so that a new head leaves it where it is. */
void mailbox_report_held(Mailbox *mailbox, const Lease *held);
void mailbox_report_progress(Mailbox *mailbox, uint32_t percent);
void mailbox_report_ready(Mailbox *mailbox, Trays trays);
void mailbox_report_room(Mailbox *mailbox, const Lender *lender);
void mailbox_report_output(Mailbox *mailbox, size_t length);

/* Waits for the depot's answer. False once the head is gone, or no longer wants `lease`. */
bool mailbox_ask(Mailbox *mailbox, const Lease *lease, Text request, Text *answer);

#endif
