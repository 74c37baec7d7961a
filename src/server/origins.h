/* origins.h: which web pages may use the server.
 * A browser sends any page's request to any address, and says only where it came from. */
#ifndef SNUG_SERVER_ORIGINS_H
#define SNUG_SERVER_ORIGINS_H

#include "base/text.h"
#include "server/refusal.h"

typedef struct Origins {
    const char *allowed;  /* --allowed-origins, or NULL. */
    const char *own_name; /* --host. */

    /* A page can point a name of its own at this machine, and so be of the server's origin. */
    bool checks_host;
} Origins;

/* `allowed` is "*", or origins separated by commas, or a JSON list of them. */
bool origins_check(const char *allowed, Error *err);

/* Either header may be NULL. */
bool origins_admit(const Origins *origins, const char *origin, const char *host, Refusal *refusal);

#endif
