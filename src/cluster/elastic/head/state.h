/* state.h: the inside of a head, which belongs to its relay thread once that has started. */
#ifndef SNUG_CLUSTER_ELASTIC_HEAD_STATE_H
#define SNUG_CLUSTER_ELASTIC_HEAD_STATE_H

#include <pthread.h>

#include "cluster/elastic/head/chart.h"
#include "cluster/elastic/head/flights.h"
#include "cluster/elastic/head/head.h"

/* Workers that are sent tensors at once. The others wait their turn. */
#define ANSWERS_MAX 2

typedef struct Answer {
    Member *member; /* NULL while it is free. */
    char *storage;
    Outgoing bytes;
} Answer;

typedef enum Phase {
    PHASE_UNPLACED,
    PHASE_LOADING,
    PHASE_SERVING,
} Phase;

struct Head {
    HeadOptions options;
    Arena memory;
    Terms terms;
    Gate gate;
    Waker waker;
    pthread_t thread;
    bool is_started;
    atomic_bool is_stopping;

    Member *members; /* LENDERS_MAX of them. */
    uint32_t member_count;

    Flights *flights;
    Depot *depot;
    Answer answers[ANSWERS_MAX];
    uint32_t last_asker;

    Allocator *allocator;
    Allocation *allocation;
    Lender *lenders;
    Phase phase;
    bool has_served;
    bool must_place;
    uint32_t settling_ticks; /* Until it places, to weigh machines that start together. */
    uint64_t unplaced_ticks; /* Since it last served. */
    size_t told_missing_bytes;
    Error obstacle; /* Why layers that fit cannot be loaded; else it has no message. */

    Chart *charts; /* Two: one is shown while the other is drawn. */
    uint32_t chart_count;
    bool must_show;
};

/* relay.c: the thread, and all that it says and hears. */
void *head_relay(void *argument);

/* members.c: who is a member. */

Member *members_find(Head *head, const Route *route);

/* Admits its sender, or refuses it. */
Member *members_admit(Head *head, const Arrival *arrival, const Hello *hello);

/* `reason` completes "machine 1 is out: ". The worker is told, and may come back. */
void members_drop(Head *head, Member *member, const char *reason);

/* The same, but it is told to exit. */
void members_expel(Head *head, Member *member, const char *reason);

typedef struct MemberText {
    char text[2 * sizeof(Name) + 32];
} MemberText;

/* "machine 1 (studio, 192.168.1.5)" */
MemberText members_describe(const Head *head, const Member *member);

/* placing.c: who runs which layers, and whether the engine may run. */

void placing_begin(Head *head);
void placing_welcome(Head *head, Member *member, const Lease *held);

/* Its layers are gone, or it is. */
void placing_release(Head *head, Member *member);

/* Its memory has changed. */
void placing_reconsider(Head *head);

void placing_tick(Head *head);

/* After each turn of the relay: acts on the changes above, and on members that became ready. */
void placing_advance(Head *head);

#endif
