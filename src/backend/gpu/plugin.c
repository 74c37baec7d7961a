#include "backend/gpu/plugin.h"

#include <dlfcn.h>

#include "base/plugin.h"

#define WAY_OUT "run make gpu again, or pass --device cpu"

bool gpu_list(GpuList *list, Error *err) {
    *list = (GpuList){0};

    Path path;
    if (!plugin_find(GPU_PLUGIN_FILE, GPU_PLUGIN_VARIABLE, &path)) return true;

    /* Local, so that the libraries that come with ggml stand in for none of snug's own. */
    void *library = dlopen(path.text, RTLD_NOW | RTLD_LOCAL);
    if (!library) return fail(err, "the GPU plug-in does not load: %s; " WAY_OUT, dlerror());

    const GpuPlugin *plugin = dlsym(library, "snug_gpu_plugin");
    if (!plugin || strcmp(plugin->sources, SNUG_GPU_SOURCES) != 0)
        return fail(err, "%s is not the GPU plug-in of this build of snug; " WAY_OUT, path.text);

    list->ggml_version = plugin->ggml_version();
    return plugin->list(list->gpus, &list->count, err);
}
