/* port.h: the listening socket, with errors that say what to do. */
#ifndef SNUG_SERVER_PORT_H
#define SNUG_SERVER_PORT_H

#include <stdint.h>

#include "base/error.h"

typedef struct Port {
    int socket;
    bool is_loopback;
    char url[128];
} Port;

/* `host` is a name or an address; an IPv6 address may be in brackets. */
bool port_open(Port *port, const char *host, uint16_t number, const char *scheme, Error *err);

#endif
