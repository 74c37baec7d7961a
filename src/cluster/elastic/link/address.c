#include "cluster/elastic/link/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

#define PORT_DIGITS_MAX 5

static bool parse_port(const char *digits, uint16_t *port) {
    size_t length = strspn(digits, "0123456789");
    if (length == 0 || length > PORT_DIGITS_MAX || digits[length]) return false;

    unsigned long number = strtoul(digits, NULL, 10);
    *port = (uint16_t)number;
    return number <= UINT16_MAX;
}

static bool parse_host(Text host, Address *address) {
    if (text_starts_with(host, text_of("[")) && text_ends_with(host, text_of("]")))
        host = (Text){host.data + 1, host.length - 2};
    else if (memchr(host.data, ':', host.length))
        return false;

    if (host.length == 0 || host.length >= sizeof address->host) return false;
    memcpy(address->host, host.data, host.length);
    return true;
}

/* The text is not repeated, as it may be a key in the wrong place. */
bool address_parse(const char *text, Address *address, Error *err) {
    const char *colon = strrchr(text, ':');
    *address = (Address){0};

    if (colon && parse_port(colon + 1, &address->port) &&
        parse_host((Text){text, (size_t)(colon - text)}, address))
        return true;
    return fail_as(err, ERROR_USAGE,
                   "the address is not HOST:PORT; write it as 192.168.1.5:7700 or [fd00::5]:7700");
}

bool address_is_ipv6(const Address *numeric) {
    return strchr(numeric->host, ':') != NULL;
}

AddressText address_text(const Address *address) {
    AddressText text;
    snprintf(text.text, sizeof text.text, address_is_ipv6(address) ? "[%s]:%u" : "%s:%u",
             address->host, address->port);
    return text;
}

bool address_resolve(const Address *address, Address *numeric, Error *err) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found;

    int code = getaddrinfo(address->host, NULL, &hints, &found);
    if (code != 0)
        return fail(err, "cannot find the host '%s' (%s); check the name, or give its IP address",
                    address->host, gai_strerror(code));

    CHECK(found);
    const struct addrinfo *chosen = found;
    while (chosen && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
    if (!chosen) chosen = found;

    *numeric = (Address){.port = address->port};
    CHECK(getnameinfo(chosen->ai_addr, chosen->ai_addrlen, numeric->host, sizeof numeric->host,
                      NULL, 0, NI_NUMERICHOST) == 0);
    freeaddrinfo(found);
    return true;
}

static bool reaches_others(const struct ifaddrs *link) {
    return link->ifa_addr && link->ifa_addr->sa_family == AF_INET &&
           (link->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING;
}

Address address_to_publish(const Address *numeric) {
    if (strcmp(numeric->host, "0.0.0.0") != 0 && strcmp(numeric->host, "::") != 0) return *numeric;

    Address published = {"127.0.0.1", numeric->port};
    struct ifaddrs *links;
    if (getifaddrs(&links) != 0) return published;

    const struct ifaddrs *link = links;
    while (link && !reaches_others(link)) link = link->ifa_next;

    if (link)
        CHECK(getnameinfo(link->ifa_addr, sizeof(struct sockaddr_in), published.host,
                          sizeof published.host, NULL, 0, NI_NUMERICHOST) == 0);
    freeifaddrs(links);
    return published;
}
