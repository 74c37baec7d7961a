/* user_folder.h: where snug keeps things of its own for a user, by the XDG rules. */
#ifndef SNUG_BASE_USER_FOLDER_H
#define SNUG_BASE_USER_FOLDER_H

#include "base/file.h"

typedef enum UserFolder {
    USER_CACHE, /* May be deleted at any time. */
    USER_STATE,
} UserFolder;

/* The path of `entry` in it. Touches no file. */
bool user_folder_path(UserFolder folder, const char *entry, Path *path, Error *err);

/* Makes the folder before each slash. A failure leaves errno set, and `path` as what was refused.
 */
bool folders_make_above(Path *path, unsigned mode);

#endif
