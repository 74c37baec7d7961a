#include "cluster/access/beacon.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <math.h>
#include <net/if.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os.h"

#define CALL_MARK "snug1 ?"
#define ANSWER_MARK "snug1 !"

/* So that a flood of calls cannot keep the head from its other work. */
#define CALLS_AT_ONCE 16

#define LOOPBACK_NETWORK 127

/* A call and its answer are of one size, so a head cannot be used to amplify traffic.
 * All of it is in network order. */
typedef struct Datagram {
    char mark[sizeof CALL_MARK];
    uint8_t nonce[8];
    uint8_t address[4]; /* 0 for the one that the answer comes from. */
    uint8_t port[2];
    uint8_t signature[16];
} Datagram;

static void sign(Datagram *datagram, const uint8_t key[DERIVED_KEY_BYTES]) {
    struct hmac_sha256_ctx hmac;
    hmac_sha256_set_key(&hmac, DERIVED_KEY_BYTES, key);
    hmac_sha256_update(&hmac, offsetof(Datagram, signature), (const uint8_t *)datagram);
    hmac_sha256_digest(&hmac, sizeof datagram->signature, datagram->signature);
}

static bool is_genuine(const Datagram *datagram, const char *mark,
                       const uint8_t key[DERIVED_KEY_BYTES]) {
    Datagram expected = *datagram;
    memcpy(expected.mark, mark, sizeof expected.mark);
    sign(&expected, key);
    return memeql_sec(&expected, datagram, sizeof expected);
}

/* -1 on a failure. */
static int open_socket(int option) {
    int on = 1;
    int descriptor = socket(AF_INET, SOCK_DGRAM, 0);
    if (descriptor < 0) return -1;

    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    fcntl(descriptor, F_SETFL, O_NONBLOCK);
    setsockopt(descriptor, SOL_SOCKET, option, &on, sizeof on);
    return descriptor;
}

static void send_to(int descriptor, const Datagram *datagram, struct sockaddr_in to) {
    (void)sendto(descriptor, datagram, sizeof *datagram, 0, (struct sockaddr *)&to, sizeof to);
}

/* False when none waits. One of the wrong size comes back as zeros. */
static bool receive(int descriptor, Datagram *datagram, struct sockaddr_in *from) {
    uint8_t bytes[sizeof *datagram + 1];
    socklen_t from_size = sizeof *from;
    ssize_t got = recvfrom(descriptor, bytes, sizeof bytes, 0, (struct sockaddr *)from, &from_size);

    *datagram = (Datagram){0};
    if (got == sizeof *datagram) memcpy(datagram, bytes, sizeof *datagram);
    return got >= 0;
}

static bool is_on_network(const char *host, uint32_t *address) {
    *address = 0;
    if (strcmp(host, "::") == 0) return true;
    return inet_pton(AF_INET, host, address) == 1 && ntohl(*address) >> 24 != LOOPBACK_NETWORK;
}

/* Broadcasts reach only a socket that is bound to every address. Heads on one machine share it. */
Beacon beacon_open(const ClusterKey *key, const char *host, uint16_t port) {
    Beacon beacon = {.socket = -1, .port = port};
    if (!is_on_network(host, &beacon.address)) return beacon;

    cluster_key_derive(key, KEY_OF_BEACON, beacon.key);
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(BEACON_PORT)};
    beacon.socket = open_socket(SO_REUSEADDR);
    if (beacon.socket >= 0 && bind(beacon.socket, (struct sockaddr *)&any, sizeof any) == 0)
        return beacon;

    log_warning("cannot listen on UDP port %d (%s), so 'snug join' will need this head's address",
                BEACON_PORT, strerror(errno));
    beacon_close(&beacon);
    return beacon;
}

void beacon_answer(const Beacon *beacon) {
    Datagram datagram;
    struct sockaddr_in caller = {0};
    uint16_t port = htons(beacon->port);

    for (int i = 0; i < CALLS_AT_ONCE && receive(beacon->socket, &datagram, &caller); i++) {
        if (!is_genuine(&datagram, CALL_MARK, beacon->key)) continue;

        memcpy(datagram.mark, ANSWER_MARK, sizeof datagram.mark);
        memcpy(datagram.address, &beacon->address, sizeof datagram.address);
        memcpy(datagram.port, &port, sizeof datagram.port);
        sign(&datagram, beacon->key);
        send_to(beacon->socket, &datagram, caller);
    }
}

void beacon_close(Beacon *beacon) {
    if (beacon->socket >= 0) close(beacon->socket);
    beacon->socket = -1;
}

/* From the netmask, as an address need not have been given a broadcast address. */
static bool find_broadcast(const struct ifaddrs *network, struct sockaddr_in *to) {
    unsigned wanted = IFF_UP | IFF_BROADCAST;
    if (!network->ifa_addr || network->ifa_addr->sa_family != AF_INET || !network->ifa_netmask ||
        (network->ifa_flags & wanted) != wanted)
        return false;

    *to = *(const struct sockaddr_in *)network->ifa_addr;
    to->sin_addr.s_addr |= ~((const struct sockaddr_in *)network->ifa_netmask)->sin_addr.s_addr;
    to->sin_port = htons(BEACON_PORT);
    return true;
}

static bool broadcast(int descriptor, const Datagram *call, Error *err) {
    struct ifaddrs *networks;
    if (getifaddrs(&networks) != 0)
        return fail(err, "cannot list this machine's networks (%s); give the head's address",
                    strerror(errno));

    size_t count = 0;
    for (const struct ifaddrs *network = networks; network; network = network->ifa_next) {
        struct sockaddr_in to;
        if (!find_broadcast(network, &to)) continue;

        send_to(descriptor, call, to);
        count++;
    }

    freeifaddrs(networks);
    return count > 0 ||
           fail(err, "this machine is on no network that broadcasts; give the head's address");
}

static BeaconAddress address_in(const Datagram *answer, struct in_addr sender) {
    struct in_addr named;
    memcpy(&named, answer->address, sizeof named);

    char host[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, named.s_addr ? &named : &sender, host, sizeof host);

    BeaconAddress head;
    snprintf(head.text, sizeof head.text, "%s:%d", host, answer->port[0] << 8 | answer->port[1]);
    return head;
}

static bool await_answer(const Beacon *own, const Datagram *call, double seconds,
                         BeaconAddress *head, Error *err) {
    for (double end = os_seconds() + seconds; os_seconds() < end;) {
        int milliseconds = (int)ceil(1000 * fmax(end - os_seconds(), 0));
        if (poll(&(struct pollfd){own->socket, POLLIN, 0}, 1, milliseconds) < 0) break;

        Datagram answer;
        struct sockaddr_in sender = {0};
        if (!receive(own->socket, &answer, &sender) ||
            !is_genuine(&answer, ANSWER_MARK, own->key) ||
            memcmp(answer.nonce, call->nonce, sizeof answer.nonce) != 0)
            continue;

        *head = address_in(&answer, sender.sin_addr);
        return true;
    }

    return fail(err,
                "no head with this key answered on the local network; check the key and that UDP "
                "port %d is open, or give the head's address",
                BEACON_PORT);
}

bool beacon_find(const ClusterKey *key, double seconds, BeaconAddress *head, Error *err) {
    Beacon own = {.socket = open_socket(SO_BROADCAST)};
    if (own.socket < 0)
        return fail(err, "cannot open a UDP socket (%s); give the head's address", strerror(errno));
    cluster_key_derive(key, KEY_OF_BEACON, own.key);

    uint64_t nonce = os_random();
    Datagram call = {.mark = CALL_MARK};
    memcpy(call.nonce, &nonce, sizeof call.nonce);
    sign(&call, own.key);

    bool is_found =
        broadcast(own.socket, &call, err) && await_answer(&own, &call, seconds, head, err);
    beacon_close(&own);
    return is_found;
}
