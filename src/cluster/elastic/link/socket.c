#include "cluster/elastic/link/socket.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/os.h"

#define QUEUED_FRAMES_MAX 8
#define KERNEL_BUFFER_BYTES (256 * 1024) /* Linux doubles it. */
#define CURVE_FRAME_BYTES 64

/* These only clear away dead connections. Pings find a silent peer long before. */
#define KEEPALIVE_SECONDS 10
#define KEEPALIVE_PROBES 3

static void *check_opened(void *opened, Error *err) {
    if (!opened)
        error_set(err, ERROR_FAILED, "cannot start ZeroMQ (%s); raise the limit on open files",
                  zmq.strerror(errno));
    return opened;
}

void *context_open(Error *err) {
    void *context = check_opened(zmq.ctx_new(), err);
    if (!context) return NULL;

    /* ZeroMQ starts its threads with the first socket. */
    void *first = check_opened(zmq.socket(context, ZMQ_PAIR), err);
    if (first)
        zmq.close(first);
    else
        zmq.ctx_term(context);
    return first ? context : NULL;
}

void socket_set(void *socket, int option, int value) {
    CHECK(zmq.setsockopt(socket, option, &value, sizeof value) == 0);
}

void socket_set_key(void *socket, int option, const uint8_t key[32]) {
    CHECK(zmq.setsockopt(socket, option, key, 32) == 0);
}

void *socket_open(void *context, int type, Error *err) {
    void *socket = check_opened(zmq.socket(context, type), err);
    if (!socket) return NULL;

    socket_set(socket, ZMQ_LINGER, 0);
    if (type != ZMQ_ROUTER && type != ZMQ_DEALER) return socket;

    int64_t frame_bytes_max = MESSAGE_BYTES_MAX + CURVE_FRAME_BYTES;
    CHECK(zmq.setsockopt(socket, ZMQ_MAXMSGSIZE, &frame_bytes_max, sizeof frame_bytes_max) == 0);
    socket_set(socket, ZMQ_SNDHWM, QUEUED_FRAMES_MAX);
    socket_set(socket, ZMQ_RCVHWM, QUEUED_FRAMES_MAX);
    socket_set(socket, ZMQ_SNDBUF, KERNEL_BUFFER_BYTES);
    socket_set(socket, ZMQ_RCVBUF, KERNEL_BUFFER_BYTES);

    socket_set(socket, ZMQ_TCP_KEEPALIVE, 1);
    socket_set(socket, ZMQ_TCP_KEEPALIVE_IDLE, KEEPALIVE_SECONDS);
    socket_set(socket, ZMQ_TCP_KEEPALIVE_INTVL, KEEPALIVE_SECONDS);
    socket_set(socket, ZMQ_TCP_KEEPALIVE_CNT, KEEPALIVE_PROBES);
    return socket;
}

Endpoint socket_endpoint(void *socket, const Address *numeric) {
    Endpoint endpoint;
    snprintf(endpoint.text, sizeof endpoint.text, "tcp://%s", address_text(numeric).text);

    socket_set(socket, ZMQ_IPV6, address_is_ipv6(numeric));
    return endpoint;
}

bool socket_send(void *socket, const Message *message) {
    WireWriter counter = {0};
    message_put(&counter, message);
    CHECK(counter.length <= MESSAGE_BYTES_MAX);

    zmq_msg_t frame;
    CHECK(zmq.msg_init_size(&frame, counter.length) == 0);
    message_put(&(WireWriter){.data = zmq.msg_data(&frame), .capacity = counter.length}, message);

    bool is_sent = zmq.msg_send(&frame, socket, ZMQ_DONTWAIT) >= 0;
    zmq.msg_close(&frame);
    return is_sent;
}

bool socket_receive(void *socket, zmq_msg_t *frame) {
    if (zmq.msg_recv(frame, socket, ZMQ_DONTWAIT) < 0) return false;
    if (!zmq.msg_more(frame)) return true;

    while (zmq.msg_more(frame) && zmq.msg_recv(frame, socket, ZMQ_DONTWAIT) >= 0) continue;
    zmq.msg_close(frame);
    zmq.msg_init(frame);
    return true;
}

void *watch_open(void *context, void *socket, int events, Error *err) {
    char endpoint[48];
    snprintf(endpoint, sizeof endpoint, "inproc://watch-%" PRIx64, os_random());

    void *watch = socket_open(context, ZMQ_PAIR, err);
    if (!watch) return NULL;

    if (zmq.socket_monitor(socket, endpoint, events) == 0 && zmq.connect(watch, endpoint) == 0)
        return watch;

    check_opened(NULL, err);
    watch_close(watch, socket);
    return NULL;
}

void watch_close(void *watch, void *socket) {
    zmq.socket_monitor(socket, NULL, 0);
    zmq.close(watch);
}

bool watch_next(void *watch, SocketEvent *event) {
    char bytes[sizeof event->kind + sizeof event->value];
    if (zmq.recv(watch, bytes, sizeof bytes, ZMQ_DONTWAIT) < 0) return false;

    memcpy(&event->kind, bytes, sizeof event->kind);
    memcpy(&event->value, bytes + sizeof event->kind, sizeof event->value);

    /* The endpoint follows. */
    CHECK(zmq.recv(watch, bytes, sizeof bytes, 0) >= 0);
    return true;
}

void sockets_wait(zmq_pollitem_t *items, size_t count, double deadline) {
    double milliseconds = ceil(fmax(deadline - os_seconds(), 0) * 1000);
    zmq.poll(items, (int)count, (long)milliseconds);
}
