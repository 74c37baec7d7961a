/* zeromq.h: libzmq, loaded only for a cluster and only after the GPU plug-in.
 * It brings in the system's C++ library, which a ggml built for a newer one would then get too. */
#ifndef SNUG_CLUSTER_ACCESS_ZEROMQ_H
#define SNUG_CLUSTER_ACCESS_ZEROMQ_H

#include <zmq.h>

#include "base/error.h"

/* clang-format off */
#define ZEROMQ_CALLS(EACH) \
    EACH(ctx_new) EACH(ctx_term) EACH(socket) EACH(socket_monitor) EACH(close) \
    EACH(bind) EACH(connect) EACH(getsockopt) EACH(setsockopt) \
    EACH(send) EACH(recv) EACH(poll) EACH(strerror) \
    EACH(msg_init) EACH(msg_init_size) EACH(msg_close) EACH(msg_send) EACH(msg_recv) \
    EACH(msg_data) EACH(msg_size) EACH(msg_more) EACH(msg_get) EACH(msg_gets) \
    EACH(curve_public) EACH(z85_encode) EACH(z85_decode)
/* clang-format on */

#define ZEROMQ_MEMBER(name) __typeof__(zmq_##name) *(name);

typedef struct ZeroMq {
    ZEROMQ_CALLS(ZEROMQ_MEMBER)
} ZeroMq;

/* zmq.send is zmq_send, and so on. Failures set errno. */
extern ZeroMq zmq;

/* Before any of those calls, and before the threads that make them start. It may be repeated. */
bool zeromq_load(Error *err);

#endif
