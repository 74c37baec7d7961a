#include "cluster/ranks/transport.h"

#include <dlfcn.h>

#include "base/plugin.h"

#define WAY_OUT "install Open MPI (Debian: libopenmpi-dev and openmpi-bin) and build snug again"

static bool load(const Transport **transport, Error *err) {
    Path path;
    if (!plugin_find(MPI_PLUGIN_FILE, MPI_PLUGIN_VARIABLE, &path))
        return fail(err, "this snug has no MPI plug-in; " WAY_OUT);

    void *library = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);
    if (!library) return fail(err, "the MPI plug-in does not load: %s; " WAY_OUT, dlerror());

    *transport = dlsym(library, "snug_mpi_plugin");
    return (*transport && (*transport)->version == TRANSPORT_VERSION) ||
           fail(err, "%s is not the MPI plug-in of this build of snug; " WAY_OUT, path.text);
}

const Transport *transport_load(Error *err) {
    const Transport *transport = NULL;
    return load(&transport, err) ? transport : NULL;
}
