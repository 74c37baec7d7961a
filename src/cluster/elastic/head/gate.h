/* gate.h: the head's port. Only a peer with the cluster's key gets past its handshake. */
#ifndef SNUG_CLUSTER_ELASTIC_HEAD_GATE_H
#define SNUG_CLUSTER_ELASTIC_HEAD_GATE_H

#include "base/waker.h"
#include "cluster/access/beacon.h"
#include "cluster/allocate/lender.h"
#include "cluster/elastic/link/meter.h"
#include "cluster/elastic/link/socket.h"

/* Connections of no member, such as those still in their handshake. Each may hold a frame. */
#define STRANGERS_MAX 64
#define STRANGER_BYTES (CONNECTION_IDLE_BYTES + MESSAGE_BYTES_MAX)

/* Names a connection. */
typedef struct Route {
    uint8_t length;
    char bytes[UINT8_MAX];
} Route;

bool routes_match(const Route *a, const Route *b);

typedef struct Gate {
    void *context;
    void *router;
    void *warden; /* Answers ZeroMQ's question whether a peer's key is the workers'. */
    void *watch;
    Beacon beacon;
    CurvePair workers;
    Address bound;

    zmq_msg_t frame;
    Meter meters[LENDERS_MAX + STRANGERS_MAX]; /* One for each connection that is kept. */
    uint32_t meter_count;
    double next_warning;
} Gate;

/* Close it either way. */
bool gate_open(Gate *gate, const Address *numeric, const ClusterKey *key, Error *err);
void gate_close(Gate *gate);

/* Sleeps until a message, a wake or the deadline, and then serves handshakes and the beacon. */
void gate_wait(Gate *gate, Waker *waker, double deadline, uint32_t member_count);

/* Hangs up on peers whose message does not end. */
void gate_check_meters(Gate *gate);

/* Lasts until the next. */
typedef struct Arrival {
    Route route;
    Text bytes;
    const char *address; /* NULL from this process. */
} Arrival;

bool gate_receive(Gate *gate, Arrival *arrival);

typedef enum Delivery {
    DELIVERY_QUEUED,
    DELIVERY_NO_ROOM,
    DELIVERY_NO_PEER,
} Delivery;

Delivery gate_send(Gate *gate, const Route *route, const Message *message);

#endif
