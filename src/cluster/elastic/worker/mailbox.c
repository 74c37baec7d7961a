#include "cluster/elastic/worker/mailbox.h"

#include "base/os.h"

bool mailbox_open(Mailbox *mailbox, Error *err) {
    *mailbox = (Mailbox){.lock = PTHREAD_MUTEX_INITIALIZER, .has_news = PTHREAD_COND_INITIALIZER};
    if (!waker_open(&mailbox->waker, err)) return false;

    mailbox->answer_storage = os_memory_reserve(PARCEL_REPLY_BYTES_MAX, err);
    if (!mailbox->answer_storage) waker_close(&mailbox->waker);
    return mailbox->answer_storage != NULL;
}

void mailbox_close(Mailbox *mailbox) {
    os_memory_release(mailbox->answer_storage, PARCEL_REPLY_BYTES_MAX);
    waker_close(&mailbox->waker);
}

static void lock(Mailbox *mailbox) {
    pthread_mutex_lock(&mailbox->lock);
}

static void unlock(Mailbox *mailbox) {
    pthread_mutex_unlock(&mailbox->lock);
}

static void unlock_and_wake_talker(Mailbox *mailbox) {
    unlock(mailbox);
    waker_wake(&mailbox->waker);
}

static void unlock_and_wake_computer(Mailbox *mailbox) {
    unlock(mailbox);
    pthread_cond_signal(&mailbox->has_news);
}

void mailbox_end(Mailbox *mailbox, const Error *reason) {
    lock(mailbox);
    if (!mailbox->has_ended) mailbox->ending = *reason;
    mailbox->has_ended = true;

    unlock_and_wake_computer(mailbox);
    waker_wake(&mailbox->waker);
}

bool mailbox_has_ended(Mailbox *mailbox, Error *reason) {
    lock(mailbox);
    bool has_ended = mailbox->has_ended;
    if (has_ended && reason) *reason = mailbox->ending;

    unlock(mailbox);
    return has_ended;
}

/* The thread that talks. */

void mailbox_set_hello(Mailbox *mailbox, const Hello *hello) {
    lock(mailbox);
    mailbox->hello = *hello;
    unlock(mailbox);
}

Hello mailbox_hello(Mailbox *mailbox) {
    lock(mailbox);
    Hello hello = mailbox->hello;
    unlock(mailbox);
    return hello;
}

uint32_t mailbox_loaded_percent(Mailbox *mailbox) {
    lock(mailbox);
    uint32_t percent = mailbox->loaded_percent;
    unlock(mailbox);
    return percent;
}

static bool take_answer(Mailbox *mailbox, Piece piece, Error *err) {
    if (mailbox->ask_state != ASK_SENT) return fail(err, "an answer came to no question");
    if (!incoming_add(&mailbox->answer_pieces, piece, mailbox->answer_storage,
                      PARCEL_REPLY_BYTES_MAX, &mailbox->answer, err))
        return false;

    if (mailbox->answer.data) mailbox->ask_state = ASK_ANSWERED;
    return true;
}

static bool take_step(Duty *duty, Piece piece, Error *err) {
    if (duty->trays.capacity == 0 || duty->steps.received - duty->steps.returned == DESK_TRAYS)
        return fail(err, "a step came before there was room for it");

    size_t tray = duty->steps.received % DESK_TRAYS;
    Text step;
    if (!incoming_add(&duty->step, piece, duty->trays.bytes[tray], duty->trays.capacity, &step,
                      err))
        return false;

    duty->lengths[tray] = step.length;
    if (step.data) duty->steps.received++;
    return true;
}

static bool deliver(Mailbox *mailbox, const Message *message, Error *err) {
    switch (message->kind) {
    case MESSAGE_ORDER:
        mailbox->duty = (Duty){.has_order = true, .order = message->order, .lease = message->lease};
        return true;
    case MESSAGE_ANSWER: return take_answer(mailbox, message->piece, err);
    case MESSAGE_STEP: return take_step(&mailbox->duty, message->piece, err);
    default: return fail(err, "a message of kind %d is not for a worker", message->kind);
    }
}

bool mailbox_deliver(Mailbox *mailbox, const Message *message, Error *err) {
    lock(mailbox);
    bool is_sound = deliver(mailbox, message, err);
    unlock_and_wake_computer(mailbox);
    return is_sound;
}

static bool find_due(Mailbox *mailbox, Message *message) {
    Duty *duty = &mailbox->duty;
    *message = (Message){.order = duty->order,
                         .device_bytes = mailbox->hello.lender.device_bytes,
                         .host_bytes = mailbox->hello.lender.host_bytes,
                         .text = mailbox->request};

    if (duty->owes_ready || duty->owes_room) {
        message->kind = duty->owes_ready ? MESSAGE_READY : MESSAGE_ROOM;
        return true;
    }
    if (mailbox->ask_state == ASK_DUE) {
        message->kind = MESSAGE_ASK;
        return true;
    }
    if (duty->steps.returned == duty->steps.computed) return false;

    size_t tray = duty->steps.returned % DESK_TRAYS;
    duty->output.whole = (Text){duty->trays.bytes[tray], duty->lengths[tray]};
    message->kind = MESSAGE_OUTPUT;
    message->piece = outgoing_piece(&duty->output);
    return true;
}

static void mark_sent(Mailbox *mailbox, MessageKind kind) {
    Duty *duty = &mailbox->duty;

    if (kind == MESSAGE_READY) duty->owes_ready = false;
    if (kind == MESSAGE_ROOM) duty->owes_room = false;
    if (kind == MESSAGE_ASK) mailbox->ask_state = ASK_SENT;
    if (kind == MESSAGE_OUTPUT && outgoing_advance(&duty->output)) duty->steps.returned++;
}

bool mailbox_send_due(Mailbox *mailbox, bool (*send)(void *socket, const Message *), void *socket) {
    bool has_room = true;
    Message message;

    lock(mailbox);
    while (has_room && find_due(mailbox, &message)) {
        has_room = send(socket, &message);
        if (has_room) mark_sent(mailbox, message.kind);
    }
    unlock(mailbox);
    return has_room;
}

void mailbox_forget_head(Mailbox *mailbox) {
    lock(mailbox);
    mailbox->duty = (Duty){0};
    mailbox->ask_state = ASK_NONE;
    mailbox->answer_pieces = (Incoming){0};
    unlock_and_wake_computer(mailbox);
}

void mailbox_nudge(Mailbox *mailbox) {
    lock(mailbox);
    mailbox->is_idle_too_long = true;
    unlock_and_wake_computer(mailbox);
}

/* The thread that computes. */

static bool find_job(Mailbox *mailbox, Job *job) {
    Duty *duty = &mailbox->duty;
    size_t tray = duty->steps.taken % DESK_TRAYS;

    if (mailbox->has_ended) {
        *job = (Job){.kind = JOB_END};
    } else if (duty->has_order && !duty->is_taken) {
        *job = (Job){.kind = JOB_ORDER, .lease = duty->lease};
        duty->is_taken = true;
    } else if (duty->steps.taken < duty->steps.received) {
        *job = (Job){JOB_STEP, .tray = duty->trays.bytes[tray], .length = duty->lengths[tray]};
        duty->steps.taken++;
    } else if (mailbox->is_idle_too_long && range_is_empty(mailbox->hello.held.layers)) {
        *job = (Job){.kind = JOB_MEASURE};
    } else {
        return false;
    }

    mailbox->is_idle_too_long = false;
    return true;
}

Job mailbox_wait(Mailbox *mailbox) {
    Job job;

    lock(mailbox);
    while (!find_job(mailbox, &job)) pthread_cond_wait(&mailbox->has_news, &mailbox->lock);
    unlock(mailbox);
    return job;
}

void mailbox_report_held(Mailbox *mailbox, const Lease *held) {
    lock(mailbox);
    mailbox->hello.held = *held;
    mailbox->loaded_percent = 0;
    unlock(mailbox);
}

void mailbox_report_progress(Mailbox *mailbox, uint32_t percent) {
    lock(mailbox);
    mailbox->loaded_percent = percent;
    unlock(mailbox);
}

void mailbox_report_ready(Mailbox *mailbox, Trays trays) {
    lock(mailbox);
    if (mailbox->duty.is_taken) {
        mailbox->duty.trays = trays;
        mailbox->duty.owes_ready = true;
    }
    unlock_and_wake_talker(mailbox);
}

void mailbox_report_room(Mailbox *mailbox, const Lender *lender) {
    lock(mailbox);
    mailbox->hello.lender = *lender;
    mailbox->duty.owes_room = mailbox->duty.is_taken;
    unlock_and_wake_talker(mailbox);
}

void mailbox_report_output(Mailbox *mailbox, size_t length) {
    Duty *duty = &mailbox->duty;

    lock(mailbox);
    if (duty->is_taken) duty->lengths[duty->steps.computed++ % DESK_TRAYS] = length;
    unlock_and_wake_talker(mailbox);
}

bool mailbox_ask(Mailbox *mailbox, const Lease *lease, Text request, Text *answer) {
    lock(mailbox);
    bool is_wanted = mailbox->duty.has_order && leases_match(&mailbox->duty.lease, lease);

    mailbox->request = request;
    mailbox->ask_state = is_wanted ? ASK_DUE : ASK_NONE;
    waker_wake(&mailbox->waker);

    while (!mailbox->has_ended && mailbox->ask_state != ASK_NONE &&
           mailbox->ask_state != ASK_ANSWERED)
        pthread_cond_wait(&mailbox->has_news, &mailbox->lock);

    bool is_answered = mailbox->ask_state == ASK_ANSWERED;
    *answer = mailbox->answer;
    mailbox->ask_state = ASK_NONE;

    unlock(mailbox);
    return is_answered;
}
