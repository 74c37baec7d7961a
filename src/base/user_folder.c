#include "base/user_folder.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
    const char *variable;
    const char *in_home;
} folders[] = {
    [USER_CACHE] = {"XDG_CACHE_HOME", ".cache"},
    [USER_STATE] = {"XDG_STATE_HOME", ".local/state"},
};

static const char *home_folder(void) {
    const char *home = getenv("HOME");
    if (home && *home) return home;

    const struct passwd *user = getpwuid(getuid());
    return user ? user->pw_dir : NULL;
}

bool user_folder_path(UserFolder folder, const char *entry, Path *path, Error *err) {
    /* The rules say to ignore a relative path. */
    const char *chosen = getenv(folders[folder].variable);
    if (chosen && chosen[0] == '/') return path_format(path, err, "%s/snug/%s", chosen, entry);

    const char *home = home_folder();
    if (!home) return fail(err, "there is no home folder");
    return path_format(path, err, "%s/%s/snug/%s", home, folders[folder].in_home, entry);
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
