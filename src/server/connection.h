/* connection.h: one client's connection, and the request that it is in the middle of.
 * HTTP thread only. A request that has to wait suspends its connection, which stops the idle
 * time-out and leaves the rest of an upload with the client. */
#ifndef SNUG_SERVER_CONNECTION_H
#define SNUG_SERVER_CONNECTION_H

#include <microhttpd.h>

#include "server/queue.h"
#include "server/site.h"

typedef enum ConnectionState {
    CONNECTION_UNUSED,
    CONNECTION_IDLE, /* Between requests, or inside one's headers. */
    CONNECTION_RECEIVING,
    CONNECTION_RECEIVED,
    CONNECTION_SENDING,
} ConnectionState;

/* All that starts afresh with each request. */
typedef struct Exchange {
    Admission admission;
    const Api *api; /* NULL unless a body is expected. */
    Job *job;

    size_t body_bytes_max; /* As declared, or the limit for a body sent in chunks. */
    size_t discarded_bytes;

    double wrote_at; /* To a stream. At first, when the request was whole. */
    Text owed;       /* A comment, for a stream that is still waiting for its memory. */

    bool is_refused;
    Refusal refusal;

    char summary[96]; /* These five are for the log. */
    double began_at;
    HttpStatus status; /* 0 until the answer begins. */
    ReplyTotals totals;
    const char *model_name;
} Exchange;

typedef struct Connection {
    ConnectionState state;
    struct MHD_Connection *handle;
    int socket;
    Site *site;
    Queue *queue;

    bool is_suspended;
    bool is_dropped;
    bool has_unread_input; /* So its socket being readable says nothing. */

    /* Follows the clock while the client moves bytes at a fair rate, and falls behind otherwise. */
    double kept_up_until;

    Exchange exchange;
} Connection;

/* libmicrohttpd's calls for a request: its head, each piece of its body, and then its end, which
 * is called until it is answered. False closes the connection. */
bool connection_take_head(Connection *connection, const char *method, const char *path);
bool connection_take_body(Connection *connection, const char *data, size_t *length);
bool connection_answer(Connection *connection, const char *path);

/* After the answer, or in place of it. */
void connection_end_exchange(Connection *connection, bool is_complete);

bool connection_is_waiting_stream(const Connection *connection);

/* Has a waiting stream say something, if it has been quiet for long. */
void connection_keep_alive(Connection *connection, double now);

/* Resumes a suspended connection whose wait is over. Returns whether it did. */
bool connection_wake(Connection *connection);

/* Frees what the request holds, and answers with the exchange's refusal once the body has come. */
void connection_refuse(Connection *connection);

/* Frees what the request holds, and closes without a word. */
void connection_drop(Connection *connection);

#endif
