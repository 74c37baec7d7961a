#include "base/plugin.h"

#include <stdlib.h>

#include "base/os.h"

bool plugin_find(const char *file, const char *variable, Path *path) {
    static const char *const places[] = {"", "../lib/snug/"};
    Error ignored;

    const char *given = variable ? getenv(variable) : NULL;
    if (given) return given[0] && path_format(path, &ignored, "%s", given);

    Path program;
    if (!os_program_path(program.text, sizeof program.text)) return false;

    int folder_length = (int)(strrchr(program.text, '/') - program.text);
    for (size_t i = 0; i < COUNT(places); i++)
        if (path_format(path, &ignored, "%.*s/%s%s", folder_length, program.text, places[i],
                        file) &&
            file_exists(path->text))
            return true;
    return false;
}
