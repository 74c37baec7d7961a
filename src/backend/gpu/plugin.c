#include "backend/gpu/plugin.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/os.h"

#define WAY_OUT "run make gpu again, or pass --device cpu"

static bool find_plugin(Path *path) {
    static const char *const places[] = {"", "../lib/snug/"};
    Error ignored;
    Path program;
    if (!os_program_path(program.text, sizeof program.text)) return false;

    int folder_length = (int)(strrchr(program.text, '/') - program.text);
    for (size_t i = 0; i < COUNT(places); i++)
        if (path_format(path, &ignored, "%.*s/%s" GPU_PLUGIN_FILE, folder_length, program.text,
                        places[i]) &&
            file_exists(path->text))
            return true;
    return false;
}

bool gpu_list(GpuList *list, Error *err) {
    *list = (GpuList){0};

    Path found;
    const char *path = getenv(GPU_PLUGIN_VARIABLE);
    if (!path && find_plugin(&found)) path = found.text;
    if (!path || !path[0]) return true;

    /* Local, so that the libraries that come with ggml stand in for none of snug's own. */
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return fail(err, "the GPU plug-in does not load: %s; " WAY_OUT, dlerror());

    const GpuPlugin *plugin = dlsym(library, "snug_gpu_plugin");
    if (!plugin || strcmp(plugin->sources, SNUG_GPU_SOURCES) != 0)
        return fail(err, "%s is not the GPU plug-in of this build of snug; " WAY_OUT, path);

    list->ggml_version = plugin->ggml_version();
    return plugin->list(list->gpus, &list->count, err);
}
