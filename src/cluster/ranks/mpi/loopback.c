/* Preloaded into the mpirun that snug starts. Open MPI's listens on every interface whatever it is
 * told, and takes orders there from anyone. With this it listens only on loopback. */
#include <dlfcn.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

typedef int Bind(int descriptor, const struct sockaddr *address, socklen_t bytes);

/* This library is the first in the list. Ranks get only the rest, and so listen as they are told.
 */
__attribute__((constructor)) static void keep_from_ranks(void) {
    const char *list = getenv("LD_PRELOAD");
    const char *rest = list ? strchr(list, ':') : NULL;

    if (rest && rest[1])
        setenv("LD_PRELOAD", rest + 1, 1);
    else
        unsetenv("LD_PRELOAD");
}

typedef union Address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage largest;
} Address;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the names are reserved.
int bind(int descriptor, const struct sockaddr *address, socklen_t bytes) {
    Bind *real_bind = (Bind *)dlsym(RTLD_NEXT, "bind");
    Address own = {0};

    if (bytes > sizeof own) return real_bind(descriptor, address, bytes);
    memcpy(&own, address, bytes);

    if (own.any.sa_family == AF_INET && own.v4.sin_addr.s_addr == htonl(INADDR_ANY))
        own.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (own.any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&own.v6.sin6_addr))
        own.v6.sin6_addr = in6addr_loopback;
    return real_bind(descriptor, &own.any, bytes);
}
