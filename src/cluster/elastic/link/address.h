/* address.h: where a head listens. */
#ifndef SNUG_CLUSTER_ELASTIC_LINK_ADDRESS_H
#define SNUG_CLUSTER_ELASTIC_LINK_ADDRESS_H

#include "base/size.h"

typedef struct Address {
    char host[256]; /* An IPv6 address has no brackets here. */
    uint16_t port;
} Address;

typedef struct AddressText {
    char text[272];
} AddressText;

/* "HOST:PORT" or "[IPV6]:PORT". ERROR_USAGE. */
bool address_parse(const char *text, Address *address, Error *err);
AddressText address_text(const Address *address);

/* To a numeric host, and IPv4 where the name has both kinds. It may block. */
bool address_resolve(const Address *address, Address *numeric, Error *err);

bool address_is_ipv6(const Address *numeric);

/* For a head that listens on every network, an address that other machines may reach it at. */
Address address_to_publish(const Address *numeric);

#endif
