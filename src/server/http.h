/* http.h: libmicrohttpd, driven from our own loop, and the table of its connections.
 * One thread runs all of it, and the queue too, so none of this needs a lock. */
#ifndef SNUG_SERVER_HTTP_H
#define SNUG_SERVER_HTTP_H

#include "server/connection.h"
#include "server/tls.h"

/* More than the queue holds, so that the rest can be told so. */
#define CONNECTIONS_MAX (JOBS_MAX + 128)

typedef struct Http {
    struct MHD_Daemon *daemon;
    int listening;
    Site *site;
    Queue *queue;
    Waker *waker;

    Connection connections[CONNECTIONS_MAX];
    uint32_t connection_count;
    uint32_t connection_limit; /* Below CONNECTIONS_MAX where files are scarce. */
    double ticked_at;
    bool is_closing;
} Http;

/* `http` must be zeroed. Takes over the listening socket, if it succeeds. */
bool http_open(Http *http, int socket, const Tls *tls, Site *site, Queue *queue, Waker *waker,
               Error *err);

/* Does what can be done now, and then sleeps until a socket or the waker has more. */
void http_turn(Http *http);

/* Whether a client is waiting for a request that the queue has. */
bool http_is_busy(const Http *http);

/* Refuses what is waiting, gives answers a moment to leave, and empties the queue. */
void http_close(Http *http);

#endif
