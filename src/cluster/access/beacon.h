/* beacon.h: finding the head on the LAN. A worker calls by UDP broadcast, and only a head that has
 * its key answers. IPv4 only. */
#ifndef SNUG_CLUSTER_ACCESS_BEACON_H
#define SNUG_CLUSTER_ACCESS_BEACON_H

#include "cluster/access/key.h"

#define BEACON_PORT 28471

typedef struct Beacon {
    int socket; /* Poll it for input. -1 where there is no beacon, which poll ignores. */
    uint8_t key[DERIVED_KEY_BYTES];
    uint32_t address; /* In network order; 0 for every address. */
    uint16_t port;
} Beacon;

/* For a head that listens at the numeric address `host`. There is no beacon on loopback or on one
 * IPv6 address, nor, after a warning, where the port cannot be had. */
Beacon beacon_open(const ClusterKey *key, const char *host, uint16_t port);

/* Answers some of the calls that wait. Never blocks. */
void beacon_answer(const Beacon *beacon);
void beacon_close(Beacon *beacon);

typedef struct BeaconAddress {
    char text[32]; /* "HOST:PORT" */
} BeaconAddress;

/* Calls once on every network, and listens for up to `seconds`. On a failure, call again. */
bool beacon_find(const ClusterKey *key, double seconds, BeaconAddress *head, Error *err);

#endif
