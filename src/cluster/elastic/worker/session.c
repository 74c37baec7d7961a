#include "cluster/elastic/worker/session.h"

#include "base/os.h"
#include "cluster/elastic/link/meter.h"
#include "cluster/elastic/link/socket.h"

#define FIRST_WORD_SECONDS 5
#define MEASURE_SECONDS 10
#define FAREWELL_MILLISECONDS 500
#define MESSAGES_PER_TURN 64

/* ZeroMQ is not to connect again by itself: the head would take that for a stranger. */
#define RECONNECT_MILLISECONDS (3600 * 1000)

#define WATCHED_EVENTS                                                                             \
    (ZMQ_EVENT_CONNECTED | ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED |             \
     ZMQ_EVENT_DISCONNECTED)

typedef struct Session {
    const SessionOptions *options;
    void *socket;
    void *watch;
    zmq_msg_t frame;
    Meter meter;

    bool has_shaken_hands;
    bool was_shut_out;
    bool has_joined;

    double next_tick;
    uint32_t ticks;
    uint32_t silent_ticks;
    uint32_t patience_seconds;
    Message pong;
    bool owes_pong;
    bool was_pinged; /* In this tick. */
} Session;

static bool connect_to_head(Session *session, Error *err) {
    const SessionOptions *options = session->options;
    void *socket = session->socket = socket_open(options->context, ZMQ_DEALER, err);
    if (!socket) return false;

    session->watch = watch_open(options->context, socket, WATCHED_EVENTS, err);
    if (!session->watch) return false;

    Endpoint endpoint = {LOCAL_ENDPOINT};
    if (options->numeric) {
        endpoint = socket_endpoint(socket, options->numeric);
        socket_set(socket, ZMQ_RECONNECT_IVL, RECONNECT_MILLISECONDS);
        socket_set_key(socket, ZMQ_CURVE_SERVERKEY, options->head_keys->public_key);
        socket_set_key(socket, ZMQ_CURVE_PUBLICKEY, options->own_keys->public_key);
        socket_set_key(socket, ZMQ_CURVE_SECRETKEY, options->own_keys->secret_key);
    }

    Message hello = {MESSAGE_HELLO, .hello = mailbox_hello(options->mailbox)};
    return (zmq.connect(socket, endpoint.text) == 0 && socket_send(socket, &hello)) ||
           fail(err, "%s", zmq.strerror(errno));
}

static void owe_pong(Session *session, uint64_t stamp) {
    session->pong = (Message){MESSAGE_PONG, .stamp = stamp,
                              .loaded_percent = mailbox_loaded_percent(session->options->mailbox)};
    session->owes_pong = true;
}

static void take_ping(Session *session, const Message *ping) {
    if (!session->has_joined && session->options->numeric)
        log_info("joined the head at %s", address_text(session->options->numeric).text);

    /* Longer than the head's, as hanging up on one that has only stalled costs it a replay. */
    session->patience_seconds = 2 * ping->patience_seconds;
    session->has_joined = true;

    session->was_pinged = true;
    owe_pong(session, ping->stamp);
}

static bool end_for_good(Session *session, const Error *reason) {
    mailbox_end(session->options->mailbox, reason);
    return false;
}

static bool take_frame(Session *session, Error *why) {
    Message message;
    bool is_sound = message_get(frame_bytes(&session->frame), &message, why);
    int length = (int)message.text.length;

    if (is_sound && message.kind == MESSAGE_DISMISSAL)
        return fail(why, "%.*s", length, message.text.data);

    if (is_sound && message.kind == MESSAGE_REFUSAL) {
        error_set(why, ERROR_FAILED, "the head refused this machine: %.*s", length,
                  message.text.data);
        return end_for_good(session, why);
    }

    if (is_sound && message.kind == MESSAGE_PING) {
        take_ping(session, &message);
        return true;
    }
    if (is_sound && mailbox_deliver(session->options->mailbox, &message, why)) return true;

    error_prefix(why, "the head broke the protocol");
    return end_for_good(session, why);
}

static bool receive(Session *session, Error *why) {
    for (int i = 0; i < MESSAGES_PER_TURN && socket_receive(session->socket, &session->frame);
         i++) {
        session->silent_ticks = 0;
        meter_reset(&session->meter);
        if (!take_frame(session, why)) return false;
    }
    return true;
}

static bool check_connection(Session *session, Error *why) {
    for (SocketEvent event; watch_next(session->watch, &event);) {
        if (event.kind == ZMQ_EVENT_CONNECT_RETRIED) return fail(why, "it takes no connection");

        if (event.kind == ZMQ_EVENT_DISCONNECTED) {
            session->was_shut_out = !session->has_shaken_hands;
            return fail(why, "it closed the connection");
        }

        if (event.kind == ZMQ_EVENT_CONNECTED)
            session->meter.descriptor = event.value;
        else
            session->has_shaken_hands = true;
    }
    if (!meter_has_tripped(&session->meter)) return true;

    error_set(why, ERROR_FAILED, "the head broke the protocol: its message does not end");
    return end_for_good(session, why);
}

static bool tick(Session *session, Error *why) {
    double now = os_seconds();
    if (now < session->next_tick) return true;

    session->next_tick = now + 1.0 / TICKS_PER_SECOND;
    if (++session->ticks % (MEASURE_SECONDS * TICKS_PER_SECOND) == 0)
        mailbox_nudge(session->options->mailbox);

    /* On a slow link, pings wait behind the pieces that fill the head's queue. */
    if (session->has_joined && !session->was_pinged && !session->owes_pong) owe_pong(session, 0);
    session->was_pinged = false;

    return !session->options->numeric ||
           ++session->silent_ticks <= session->patience_seconds * TICKS_PER_SECOND ||
           fail(why, "it was silent for %u s", session->patience_seconds);
}

static void send_and_wait(Session *session) {
    Mailbox *mailbox = session->options->mailbox;
    if (session->owes_pong && socket_send(session->socket, &session->pong))
        session->owes_pong = false;

    bool is_all_sent =
        !session->owes_pong && mailbox_send_due(mailbox, socket_send, session->socket);
    zmq_pollitem_t items[] = {
        {.fd = mailbox->waker.read_end, .events = ZMQ_POLLIN},
        {session->socket, .events = is_all_sent ? ZMQ_POLLIN : ZMQ_POLLIN | ZMQ_POLLOUT},
        {session->watch, .events = ZMQ_POLLIN},
    };

    sockets_wait(items, COUNT(items), session->next_tick);
    if (items[0].revents) waker_clear(&mailbox->waker);
}

static void say_farewell(Session *session, const Error *reason) {
    Message farewell = {MESSAGE_FAREWELL, .text = text_of(reason->message)};

    if (session->has_joined && socket_send(session->socket, &farewell))
        socket_set(session->socket, ZMQ_LINGER, FAREWELL_MILLISECONDS);
}

SessionEnd session_run(const SessionOptions *options, Error *why) {
    Session session = {
        .options = options, .meter.descriptor = -1, .patience_seconds = FIRST_WORD_SECONDS};
    zmq.msg_init(&session.frame);

    if (connect_to_head(&session, why))
        while (!mailbox_has_ended(options->mailbox, NULL) && receive(&session, why) &&
               check_connection(&session, why) && tick(&session, why))
            send_and_wait(&session);

    Error ending;
    bool is_over = mailbox_has_ended(options->mailbox, &ending);
    if (is_over) say_farewell(&session, &ending);

    mailbox_forget_head(options->mailbox);
    zmq.msg_close(&session.frame);
    if (session.watch) watch_close(session.watch, session.socket);
    if (session.socket) zmq.close(session.socket);

    if (is_over) return SESSION_OVER;
    if (session.has_joined) return SESSION_LOST;
    return session.was_shut_out ? SESSION_SHUT_OUT : SESSION_UNANSWERED;
}
