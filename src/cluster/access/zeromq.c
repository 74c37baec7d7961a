#include "cluster/access/zeromq.h"

#include <dlfcn.h>
#include <string.h>

#define WAY_OUT "install ZeroMQ 4.2 or later (libzmq5 on Debian)"

ZeroMq zmq;

static bool find_call(void *library, const char *name, void *member, Error *err) {
    void *address = dlsym(library, name);
    memcpy(member, (const void *)&address, sizeof address);
    return address || fail(err, "this ZeroMQ has no %s; " WAY_OUT, name);
}

#define FIND_CALL(name) &&find_call(library, "zmq_" #name, (void *)&found.name, err)

bool zeromq_load(Error *err) {
    if (zmq.ctx_new) return true;

    void *library = dlopen(SNUG_ZEROMQ_FOLDER "/" SNUG_ZEROMQ_FILE, RTLD_NOW | RTLD_LOCAL);
    if (!library) library = dlopen(SNUG_ZEROMQ_FILE, RTLD_NOW | RTLD_LOCAL);
    if (!library) return fail(err, "a cluster needs ZeroMQ: %s; " WAY_OUT, dlerror());

    ZeroMq found;
    bool is_whole = true ZEROMQ_CALLS(FIND_CALL);
    if (is_whole) zmq = found;
    return is_whole;
}
