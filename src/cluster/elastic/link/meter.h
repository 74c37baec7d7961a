/* meter.h: finds a peer that sends on and on without ending a message.
 *
 * ZeroMQ caps a frame and the whole messages that wait, but keeps any number of frames of one that
 * is unfinished. So the kernel is asked how much has come since the last whole one. Only Linux is
 * asked. Elsewhere a meter never trips. */
#ifndef SNUG_CLUSTER_ELASTIC_LINK_METER_H
#define SNUG_CLUSTER_ELASTIC_LINK_METER_H

#include "base/size.h"

typedef struct Meter {
    int descriptor; /* Of a TCP connection, or -1. */
    uint64_t bytes_at_reset;
} Meter;

/* For each whole message. */
void meter_reset(Meter *meter);

bool meter_has_tripped(const Meter *meter);

#endif
