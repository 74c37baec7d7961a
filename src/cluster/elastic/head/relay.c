#include <math.h>

#include "base/os.h"
#include "cluster/elastic/head/state.h"

#define MESSAGES_PER_TURN 64

/* A router cannot be polled for room in one peer's queue. */
#define FULL_QUEUE_SECONDS 0.001

/* A slow round trip may only have waited behind a step, so it counts for little. */
#define SLOWER_HOP_WEIGHT 0.05

#define STAMPS_PER_SECOND 1e6

/* Hearing. */

static void take_pong(Member *member, const Message *pong) {
    if (pong->loaded_percent != member->loaded_percent) member->stalled_ticks = 0;
    member->loaded_percent = pong->loaded_percent;
    if (pong->stamp == 0) return;

    double seconds = os_seconds() - (double)pong->stamp / STAMPS_PER_SECOND;
    double *hop = &member->lender.hop_seconds;

    seconds = fmin(fmax(seconds, 1 / STAMPS_PER_SECOND), PATIENCE_SECONDS_MAX);
    *hop = *hop == 0 || seconds < *hop ? seconds : *hop + SLOWER_HOP_WEIGHT * (seconds - *hop);
}

static void take_room(Head *head, Member *member, const Message *room) {
    member->lender.device_bytes = room->device_bytes;
    member->lender.host_bytes = room->host_bytes;

    if (room->order != member->order || range_is_empty(member->lender.held)) {
        placing_reconsider(head);
        return;
    }

    log_warning("%s could not hold its layers, and now lends %s",
                members_describe(head, member).text, size_text(room->device_bytes).text);
    placing_release(head, member);
}

static bool take_ask(Member *member, Text request, Error *err) {
    if (member->has_asked) return fail(err, "it asked twice at once");

    memcpy(member->request, request.data, request.length);
    member->request_bytes = request.length;
    member->has_asked = true;
    member->stalled_ticks = 0;
    return true;
}

/* Until a worker is ready for its latest order, its outputs are of steps that were given up. */
static bool take_output(Head *head, Member *member, Piece piece, Error *err) {
    member->stalled_ticks = 0;
    return !member->is_ready || member->stage == NO_STAGE ||
           flights_take_piece(head->flights, member->stage, piece, err);
}

/* False if the member is out. */
static bool take_message(Head *head, Member *member, const Message *message, Error *err) {
    Text text = message->text;

    switch (message->kind) {
    case MESSAGE_PONG: take_pong(member, message); return true;
    case MESSAGE_READY: member->is_ready |= message->order == member->order; return true;
    case MESSAGE_ROOM: take_room(head, member, message); return true;
    case MESSAGE_ASK: return take_ask(member, text, err);
    case MESSAGE_OUTPUT: return take_output(head, member, message->piece, err);
    case MESSAGE_FAREWELL:
        return fail(err, "it left%s%.*s", text.length ? ": " : "", (int)text.length, text.data);
    default: return fail(err, "a message of kind %d is not for a head", message->kind);
    }
}

static Delivery ping(Head *head, const Member *member) {
    Message message = {MESSAGE_PING, .stamp = (uint64_t)(os_seconds() * STAMPS_PER_SECOND),
                       .patience_seconds = head->options.patience_seconds};
    return gate_send(&head->gate, &member->route, &message);
}

static void hear(Head *head, const Arrival *arrival) {
    Member *member = members_find(head, &arrival->route);
    Message message;
    Error err;
    bool is_sound = message_get(arrival->bytes, &message, &err);

    if (member) {
        member->silent_ticks = 0;
        if (!is_sound || !take_message(head, member, &message, &err))
            members_drop(head, member, err.message);
    } else if (is_sound && message.kind == MESSAGE_HELLO) {
        member = members_admit(head, arrival, &message.hello);
        if (member) ping(head, member);
    } else {
        const char *reason = is_sound ? "it had given this machine up" : err.message;
        gate_send(&head->gate, &arrival->route,
                  &(Message){MESSAGE_DISMISSAL, .text = text_of(reason)});
    }
}

/* Saying. Each of these is false while a queue is full. A peer that has gone takes anything, and
 * is dropped at the next tick. */

static bool offer(Head *head, const Member *member, const Message *message) {
    return gate_send(&head->gate, &member->route, message) != DELIVERY_NO_ROOM;
}

static bool send_order_and_steps(Head *head, Member *member) {
    if (member->is_owed_order) {
        Message order = {MESSAGE_ORDER, .order = member->order,
                         .lease = {head->terms, member->lender.held}};
        if (!offer(head, member, &order)) return false;
        member->is_owed_order = false;
    }
    if (head->phase != PHASE_SERVING || member->stage == NO_STAGE) return true;

    for (Message step = {.kind = MESSAGE_STEP};
         flights_find_piece(head->flights, member->stage, &step.piece);) {
        if (!offer(head, member, &step)) return false;
        flights_mark_sent(head->flights, member->stage);
    }
    return true;
}

static bool is_being_answered(const Head *head, const Member *member) {
    for (uint32_t i = 0; i < ANSWERS_MAX; i++)
        if (head->answers[i].member == member) return true;
    return false;
}

static Member *next_asker(const Head *head) {
    for (uint32_t i = 1; i <= LENDERS_MAX; i++) {
        Member *member = &head->members[(head->last_asker + i) % LENDERS_MAX];
        if (member->has_asked && !is_being_answered(head, member)) return member;
    }
    return NULL;
}

static void start_answer(Head *head, Answer *answer, Member *member) {
    Text reply;
    Error err;
    head->last_asker = (uint32_t)(member - head->members);

    if (!depot_answer(head->depot, (Text){member->request, member->request_bytes}, &reply, &err)) {
        if (err.kind != ERROR_USAGE) error_prefix(&err, "the head cannot read its model");
        members_drop(head, member, err.message);
        return;
    }

    if (reply.length > 0) memcpy(answer->storage, reply.data, reply.length);
    answer->bytes = (Outgoing){.whole = {answer->storage, reply.length}};
    answer->member = member;
}

/* One answer a turn, so false also while another worker waits for its own. */
static bool send_answer(Head *head, Answer *answer) {
    Member *asker = answer->member ? NULL : next_asker(head);
    if (asker) start_answer(head, answer, asker);
    if (!answer->member) return !asker;

    do {
        Message piece = {MESSAGE_ANSWER, .piece = outgoing_piece(&answer->bytes)};
        if (!offer(head, answer->member, &piece)) return false;
    } while (!outgoing_advance(&answer->bytes));

    answer->member->has_asked = false;
    answer->member = NULL;
    return next_asker(head) == NULL;
}

static bool say_all(Head *head) {
    bool is_all_said = true;

    for (Member *member = head->members; member < head->members + LENDERS_MAX; member++)
        if (member->is_present) is_all_said &= send_order_and_steps(head, member);

    for (uint32_t i = 0; i < ANSWERS_MAX; i++) is_all_said &= send_answer(head, &head->answers[i]);
    return is_all_said;
}

/* Watching. */

static bool check_alive(Head *head, Member *member, Error *err) {
    uint32_t patience = head->options.patience_seconds;

    if (ping(head, member) == DELIVERY_NO_PEER) return fail(err, "its connection closed");
    return ++member->silent_ticks <= patience * TICKS_PER_SECOND ||
           fail(err, "it was silent for %u s", patience);
}

/* A worker answers pings while its device or its disk hangs. */
static bool check_progress(const Head *head, Member *member, Error *err) {
    uint32_t seconds = head->options.stall_seconds;
    bool is_loading = member->stage != NO_STAGE && !member->is_ready;
    bool is_awaited = is_loading || flights_wait_on(head->flights, member->stage);

    member->stalled_ticks = is_awaited ? member->stalled_ticks + 1 : 0;
    return member->stalled_ticks <= seconds * TICKS_PER_SECOND ||
           fail(err,
                "its %s got nowhere in %u s; check its device and its disk, or raise the head's "
                "--cluster-stall-timeout",
                is_loading ? "load" : "step", seconds);
}

/* One that hangs would be back at once, and be given the same layers. */
static void watch(Head *head, Member *member) {
    Error err;

    if (!check_alive(head, member, &err))
        members_drop(head, member, err.message);
    else if (!check_progress(head, member, &err))
        members_expel(head, member, err.message);
}

static void tick(Head *head) {
    gate_check_meters(&head->gate);

    for (Member *member = head->members; member < head->members + LENDERS_MAX; member++)
        if (member->is_present) watch(head, member);
    placing_tick(head);
}

void *head_relay(void *argument) {
    Head *head = argument;
    double next_tick = 0;

    while (!head->is_stopping) {
        Arrival arrival;
        for (int i = 0; i < MESSAGES_PER_TURN && gate_receive(&head->gate, &arrival); i++)
            hear(head, &arrival);

        if (os_seconds() >= next_tick) {
            tick(head);
            next_tick = os_seconds() + 1.0 / TICKS_PER_SECOND;
        }
        placing_advance(head);

        double deadline = say_all(head) ? next_tick : os_seconds() + FULL_QUEUE_SECONDS;
        gate_wait(&head->gate, &head->waker, deadline, head->member_count);
    }
    return NULL;
}
