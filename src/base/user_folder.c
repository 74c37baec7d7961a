#include "base/user_folder.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

static const struct {
    const char *variable;
    const char *usual;
} folders[] = {
    [USER_CACHE] = {"XDG_CACHE_HOME", "~/.cache"},
    [USER_STATE] = {"XDG_STATE_HOME", "~/.local/state"},
};

bool user_folder_path(UserFolder folder, const char *entry, Path *path, Error *err) {
    /* The rules say to ignore a relative path. */
    const char *chosen = getenv(folders[folder].variable);
    Path own;

    return path_expand(&own, chosen && chosen[0] == '/' ? chosen : folders[folder].usual, "/snug",
                       err) &&
           path_format(path, err, "%s/%s", own.text, entry);
}

bool folders_make_above(Path *path, unsigned mode) {
    for (char *slash = strchr(path->text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!folder_exists(path->text) && mkdir(path->text, (mode_t)mode) != 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}
