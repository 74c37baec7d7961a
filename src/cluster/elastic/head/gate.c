#include "cluster/elastic/head/gate.h"

#include <errno.h>
#include <netdb.h>
#include <nettle/memops.h>
#include <stdlib.h>

#include "base/os.h"

#define HANDSHAKE_MILLISECONDS 10000
#define WARNING_SECONDS 10

#define WATCHED_EVENTS                                                                             \
    (ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |           \
     ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)

/* ZeroMQ RFC 27 fixes the endpoint, and the frames of a request and its reply. */
#define ZAP_ENDPOINT "inproc://zeromq.zap.01"
#define ZAP_DOMAIN "snug"

typedef enum ZapFrame {
    ZAP_VERSION,
    ZAP_REQUEST_ID,
    ZAP_DOMAIN_NAME,
    ZAP_ADDRESS,
    ZAP_ROUTE,
    ZAP_MECHANISM,
    ZAP_KEY,
    ZAP_FRAME_COUNT,
} ZapFrame;

bool routes_match(const Route *a, const Route *b) {
    return text_equals((Text){a->bytes, a->length}, (Text){b->bytes, b->length});
}

static const char *advice_for(int code) {
    if (code == EADDRINUSE) return "stop the program that has the port, or choose another";
    if (code == EACCES) return "ports below 1024 need privileges, so choose a higher one";
    return "give an address of this machine, or 0.0.0.0 for all of them";
}

static bool listen_at(Gate *gate, const Address *numeric, Error *err) {
    Endpoint endpoint = socket_endpoint(gate->router, numeric);
    if (zmq.bind(gate->router, endpoint.text) != 0)
        return fail(err, "--cluster: cannot listen on %s (%s); %s", address_text(numeric).text,
                    zmq.strerror(errno), advice_for(errno));

    size_t length = sizeof endpoint.text;
    CHECK(zmq.getsockopt(gate->router, ZMQ_LAST_ENDPOINT, endpoint.text, &length) == 0);

    gate->bound = *numeric;
    gate->bound.port = (uint16_t)strtoul(strrchr(endpoint.text, ':') + 1, NULL, 10);
    return true;
}

static bool open_sockets(Gate *gate, Error *err) {
    gate->context = context_open(err);
    if (gate->context) gate->warden = socket_open(gate->context, ZMQ_REP, err);
    if (gate->warden) gate->router = socket_open(gate->context, ZMQ_ROUTER, err);
    if (gate->router) gate->watch = watch_open(gate->context, gate->router, WATCHED_EVENTS, err);
    return gate->watch != NULL;
}

bool gate_open(Gate *gate, const Address *numeric, const ClusterKey *key, Error *err) {
    *gate = (Gate){.beacon.socket = -1};
    zmq.msg_init(&gate->frame);

    CurvePair own;
    if (!cluster_key_pair(key, KEY_OF_HEAD, &own, err) ||
        !cluster_key_pair(key, KEY_OF_WORKERS, &gate->workers, err) || !open_sockets(gate, err))
        return false;

    socket_set(gate->router, ZMQ_ROUTER_MANDATORY, 1);
    socket_set(gate->router, ZMQ_HANDSHAKE_IVL, HANDSHAKE_MILLISECONDS);
    socket_set(gate->router, ZMQ_CURVE_SERVER, 1);
    socket_set_key(gate->router, ZMQ_CURVE_SECRETKEY, own.secret_key);
    CHECK(zmq.setsockopt(gate->router, ZMQ_ZAP_DOMAIN, ZAP_DOMAIN, strlen(ZAP_DOMAIN)) == 0);

    CHECK(zmq.bind(gate->warden, ZAP_ENDPOINT) == 0 && zmq.bind(gate->router, LOCAL_ENDPOINT) == 0);
    if (!listen_at(gate, numeric, err)) return false;

    gate->beacon = beacon_open(key, gate->bound.host, gate->bound.port);
    return true;
}

void gate_close(Gate *gate) {
    beacon_close(&gate->beacon);
    zmq.msg_close(&gate->frame);

    if (gate->watch) watch_close(gate->watch, gate->router);
    if (gate->router) zmq.close(gate->router);
    if (gate->warden) zmq.close(gate->warden);
    if (gate->context) zmq.ctx_term(gate->context);
}

static void reply_to_zap(Gate *gate, Text request_id, bool is_admitted) {
    Text frames[] = {text_of("1.0"), request_id,  text_of(is_admitted ? "200" : "400"),
                     text_of(""),    text_of(""), text_of("")};

    for (size_t i = 0; i < COUNT(frames); i++)
        zmq.send(gate->warden, frames[i].data, frames[i].length,
                 i + 1 < COUNT(frames) ? ZMQ_SNDMORE : 0);
}

/* Without this, ZeroMQ would take any key of a peer that knows the head's public one. */
static bool judge_a_key(Gate *gate) {
    char frames[ZAP_FRAME_COUNT][DERIVED_KEY_BYTES];
    Text request[ZAP_FRAME_COUNT] = {0};
    int has_more = 1;

    for (ZapFrame i = 0; has_more; i++) {
        CHECK(i < ZAP_FRAME_COUNT);
        int length = zmq.recv(gate->warden, frames[i], sizeof frames[i], ZMQ_DONTWAIT);
        if (length < 0) return false;

        request[i] = (Text){frames[i], min_size((size_t)length, sizeof frames[i])};
        zmq.getsockopt(gate->warden, ZMQ_RCVMORE, &has_more, &(size_t){sizeof has_more});
    }

    reply_to_zap(gate, request[ZAP_REQUEST_ID],
                 text_is(request[ZAP_MECHANISM], "CURVE") &&
                     request[ZAP_KEY].length == DERIVED_KEY_BYTES &&
                     memeql_sec(frames[ZAP_KEY], gate->workers.public_key, DERIVED_KEY_BYTES));
    return true;
}

/* ZeroMQ has no limit on connections. It may have closed this one already, and the number may be
 * another socket's by now, hence the look at its port. */
static void hang_up(const Gate *gate, int descriptor) {
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    char port[8];

    if (getsockname(descriptor, (struct sockaddr *)&address, &length) == 0 &&
        getnameinfo((struct sockaddr *)&address, length, NULL, 0, port, sizeof port,
                    NI_NUMERICSERV) == 0 &&
        strtoul(port, NULL, 10) == gate->bound.port)
        shutdown(descriptor, SHUT_RDWR);
}

static Meter *find_meter(Gate *gate, int descriptor) {
    for (uint32_t i = 0; i < gate->meter_count; i++)
        if (gate->meters[i].descriptor == descriptor) return &gate->meters[i];
    return NULL;
}

static void remove_meter(Gate *gate, Meter *meter) {
    if (meter) *meter = gate->meters[--gate->meter_count];
}

void gate_check_meters(Gate *gate) {
    for (uint32_t i = gate->meter_count; i-- > 0;) {
        Meter *meter = &gate->meters[i];
        if (!meter_has_tripped(meter)) continue;

        log_warning("hung up on a peer whose message does not end");
        hang_up(gate, meter->descriptor);
        remove_meter(gate, meter);
    }
}

static void take_event(Gate *gate, SocketEvent event, uint32_t member_count) {
    CHECK(member_count <= LENDERS_MAX);

    if (event.kind == ZMQ_EVENT_ACCEPTED) {
        if (gate->meter_count < member_count + STRANGERS_MAX)
            gate->meters[gate->meter_count++] = (Meter){.descriptor = event.value};
        else
            hang_up(gate, event.value);
    } else if (event.kind == ZMQ_EVENT_DISCONNECTED) {
        remove_meter(gate, find_meter(gate, event.value));
    } else if (os_seconds() >= gate->next_warning) {
        gate->next_warning = os_seconds() + WARNING_SECONDS;
        log_warning("refused a peer that does not have this cluster's key");
    }
}

void gate_wait(Gate *gate, Waker *waker, double deadline, uint32_t member_count) {
    zmq_pollitem_t items[] = {
        {.fd = waker->read_end, .events = ZMQ_POLLIN},
        {gate->router, .events = ZMQ_POLLIN},
        {gate->warden, .events = ZMQ_POLLIN},
        {gate->watch, .events = ZMQ_POLLIN},
        {.fd = gate->beacon.socket, .events = ZMQ_POLLIN},
    };
    sockets_wait(items, COUNT(items) - (gate->beacon.socket < 0), deadline);

    if (items[0].revents) waker_clear(waker);
    if (items[2].revents) judge_a_key(gate);
    if (items[4].revents) beacon_answer(&gate->beacon);

    SocketEvent event;
    for (int i = 0; items[3].revents && i < STRANGERS_MAX && watch_next(gate->watch, &event); i++)
        take_event(gate, event, member_count);
}

bool gate_receive(Gate *gate, Arrival *arrival) {
    Route *route = &arrival->route;
    int length = zmq.recv(gate->router, route->bytes, sizeof route->bytes, ZMQ_DONTWAIT);
    if (length < 0 || !socket_receive(gate->router, &gate->frame)) return false;

    Meter *meter = find_meter(gate, zmq.msg_get(&gate->frame, ZMQ_SRCFD));
    if (meter) meter_reset(meter);

    route->length = (uint8_t)min_size((size_t)length, sizeof route->bytes);
    arrival->bytes = frame_bytes(&gate->frame);
    arrival->address = zmq.msg_gets(&gate->frame, "Peer-Address");
    return true;
}

Delivery gate_send(Gate *gate, const Route *route, const Message *message) {
    if (zmq.send(gate->router, route->bytes, route->length, ZMQ_SNDMORE | ZMQ_DONTWAIT) < 0)
        return errno == EHOSTUNREACH ? DELIVERY_NO_PEER : DELIVERY_NO_ROOM;

    /* The router has found room for the whole message. */
    CHECK(socket_send(gate->router, message));
    return DELIVERY_QUEUED;
}
