#include "server/port.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Socket buffers count against a container's memory limit, and left alone grow to megabytes. */
#define SOCKET_BUFFER_BYTES (32 * 1024)

#define HOST_ADVICE "pass --host 127.0.0.1 for this machine alone, or 0.0.0.0 for every network"

typedef union Address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Address;

static bool resolve(const char *host, uint16_t number, struct addrinfo **found, Error *err) {
    char name[NI_MAXHOST];
    size_t length = strlen(host);
    if (length > 2 && host[0] == '[' && host[length - 1] == ']')
        snprintf(name, sizeof name, "%.*s", (int)length - 2, host + 1);
    else
        snprintf(name, sizeof name, "%s", host);

    char service[8];
    snprintf(service, sizeof service, "%u", number);

    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int code = getaddrinfo(name, service, &hints, found);
    if (code == 0) return true;
    return fail(err, "cannot find the host '%s' (%s); " HOST_ADVICE, host, gai_strerror(code));
}

/* None of these is needed to serve, so a system may decline them. */
static void set_option(int socket, int level, int name, int value) {
    (void)setsockopt(socket, level, name, &value, sizeof value);
}

/* Returns 0, or the errno of the call that failed. */
static int listen_at(const struct addrinfo *address, int *listening) {
    int opened = socket(address->ai_family, SOCK_STREAM, 0);
    if (opened < 0) return errno;

    set_option(opened, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(opened, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES);
    set_option(opened, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER_BYTES);
    if (address->ai_family == AF_INET6) set_option(opened, IPPROTO_IPV6, IPV6_V6ONLY, 0);

    if (bind(opened, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(opened, SOMAXCONN) != 0) {
        int code = errno;
        close(opened);
        return code;
    }

    *listening = opened;
    return 0;
}

static const char *advice_for(int code) {
    switch (code) {
    case EADDRINUSE: return "stop the program that has the port, or pass another --port";
    case EACCES: return "ports below 1024 need privileges, so pass a higher --port";
    default: return HOST_ADVICE;
    }
}

static bool is_loopback(const Address *address) {
    if (address->any.sa_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static void describe(Port *port, const char *scheme) {
    Address bound = {0};
    socklen_t length = sizeof bound;
    CHECK(getsockname(port->socket, &bound.any, &length) == 0);

    char host[96];
    char service[8];
    CHECK(getnameinfo(&bound.any, length, host, sizeof host, service, sizeof service,
                      NI_NUMERICHOST | NI_NUMERICSERV) == 0);

    bool is_v6 = bound.any.sa_family == AF_INET6;
    snprintf(port->url, sizeof port->url, is_v6 ? "%s://[%s]:%s" : "%s://%s:%s", scheme, host,
             service);
    port->is_loopback = is_loopback(&bound);
}

bool port_open(Port *port, const char *host, uint16_t number, const char *scheme, Error *err) {
    struct addrinfo *found;
    if (!resolve(host, number, &found, err)) return false;

    /* A port that is taken on one of a name's addresses would split its clients in two. */
    int code = EADDRNOTAVAIL;
    for (const struct addrinfo *address = found; address; address = address->ai_next) {
        code = listen_at(address, &port->socket);
        if (code == 0 || code == EADDRINUSE) break;
    }
    freeaddrinfo(found);

    if (code != 0)
        return fail(err, "cannot listen on %s port %u (%s); %s", host, number, strerror(code),
                    advice_for(code));

    describe(port, scheme);
    return true;
}
