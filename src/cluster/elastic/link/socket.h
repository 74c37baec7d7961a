/* socket.h: ZeroMQ sockets that carry messages, with every queue capped. None of this blocks. */
#ifndef SNUG_CLUSTER_ELASTIC_LINK_SOCKET_H
#define SNUG_CLUSTER_ELASTIC_LINK_SOCKET_H

#include <errno.h>

#include "cluster/access/zeromq.h"
#include "cluster/elastic/link/address.h"
#include "cluster/elastic/link/message.h"

/* Silence is counted in ticks, and a stall of the listener is one tick, so it blames nobody. */
#define TICKS_PER_SECOND 4

/* Where the worker in the head's own process connects. */
#define LOCAL_ENDPOINT "inproc://head"

/* Allowances for a connection: ZeroMQ's records of it, and one direction's full queues, which are
 * ZeroMQ's and the kernel's. */
#define CONNECTION_IDLE_BYTES (64 * KIB)
#define CONNECTION_BUSY_BYTES (1280 * KIB)

/* NULL when the process is out of files, as is the next. */
void *context_open(Error *err);
void *socket_open(void *context, int type, Error *err);

void socket_set(void *socket, int option, int value);
void socket_set_key(void *socket, int option, const uint8_t key[32]);

typedef struct Endpoint {
    char text[sizeof(AddressText) + 8];
} Endpoint;

/* Also readies the socket for that family of address. */
Endpoint socket_endpoint(void *socket, const Address *numeric);

/* False when the queue is full. */
bool socket_send(void *socket, const Message *message);

/* False when nothing waits. The rest of a message of several frames is dropped, and `frame` is left
 * empty, which no message is. */
bool socket_receive(void *socket, zmq_msg_t *frame);

static inline Text frame_bytes(zmq_msg_t *frame) {
    return (Text){zmq.msg_data(frame), zmq.msg_size(frame)};
}

/* A socket that reports those ZMQ_EVENTs of `socket`. NULL as for socket_open. */
void *watch_open(void *context, void *socket, int events, Error *err);
void watch_close(void *watch, void *socket);

typedef struct SocketEvent {
    uint16_t kind;
    int value;
} SocketEvent;

bool watch_next(void *watch, SocketEvent *event);

/* Sleeps until an item is ready, or os_seconds reaches `deadline`. */
void sockets_wait(zmq_pollitem_t *items, size_t count, double deadline);

#endif
