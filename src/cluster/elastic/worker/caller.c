#include "cluster/elastic/worker/caller.h"

#include "base/os.h"
#include "cluster/access/beacon.h"
#include "cluster/elastic/link/socket.h"

#define RETRY_SECONDS 0.25
#define BEACON_SECONDS 0.5

/* A session that is dismissed at once must not spin. */
#define SHORT_SESSION_SECONDS 2.0

/* A head that dies during a handshake looks the same, once. */
#define SHUT_OUTS_MAX 3

static bool find_head(const Caller *caller, Address *numeric, Error *err) {
    if (caller->head) return address_resolve(caller->head, numeric, err);

    BeaconAddress found;
    return beacon_find(caller->key, BEACON_SECONDS, &found, err) &&
           address_parse(found.text, numeric, err);
}

static SessionEnd call(const Caller *caller, Error *why) {
    Address numeric;
    SessionOptions options = {caller->context, NULL, &caller->head_keys, &caller->own_keys,
                              caller->mailbox};
    if (caller->is_local) return session_run(&options, why);
    if (!find_head(caller, &numeric, why)) return SESSION_UNANSWERED;

    options.numeric = &numeric;
    SessionEnd end = session_run(&options, why);
    AddressText head = address_text(&numeric);

    if (end == SESSION_LOST) error_prefix(why, "lost the head at %s", head.text);
    if (end == SESSION_UNANSWERED) error_prefix(why, "no head answers at %s", head.text);
    if (end == SESSION_SHUT_OUT)
        error_set(why, ERROR_FAILED,
                  "%s refused the cluster key, or is not a head's --cluster port; copy the snug "
                  "join line that the head printed",
                  head.text);
    return end;
}

static void rest_until(Mailbox *mailbox, double deadline) {
    while (os_seconds() < deadline && !mailbox_has_ended(mailbox, NULL)) {
        zmq_pollitem_t item = {.fd = mailbox->waker.read_end, .events = ZMQ_POLLIN};
        sockets_wait(&item, 1, deadline);
        if (item.revents) waker_clear(&mailbox->waker);
    }
}

void caller_run(const Caller *caller) {
    bool has_joined = false;
    uint32_t shut_outs = 0;
    Error last = {0};

    while (!mailbox_has_ended(caller->mailbox, NULL)) {
        double started = os_seconds();
        Error why = {0};
        SessionEnd end = call(caller, &why);
        if (end == SESSION_OVER) return;

        has_joined |= end == SESSION_LOST;
        shut_outs = end == SESSION_SHUT_OUT ? shut_outs + 1 : 0;
        bool is_sure = end != SESSION_SHUT_OUT || shut_outs >= SHUT_OUTS_MAX;

        /* A forwarded port also hangs up while its head restarts. */
        if (shut_outs == SHUT_OUTS_MAX && !has_joined) {
            mailbox_end(caller->mailbox, &why);
        } else if (is_sure && (end == SESSION_LOST || strcmp(why.message, last.message) != 0)) {
            log_warning("%s; trying again until it answers", why.message);
            last = why;
        }

        bool is_turned_away = end == SESSION_LOST || shut_outs >= SHUT_OUTS_MAX;
        rest_until(caller->mailbox,
                   started + (is_turned_away ? SHORT_SESSION_SECONDS : RETRY_SECONDS));
    }
}
