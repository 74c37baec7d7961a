#include "plan/procfs.h"

#include <ctype.h>
#include <stdlib.h>

#define BLANKS " \t"

FILE *procfs_open(const char *folder, const char *name) {
    Path path;
    Error ignored;
    return path_format(&path, &ignored, "%s/%s", folder, name) ? fopen(path.text, "re") : NULL;
}

static bool read_number(const char *text, size_t *value) {
    text += strspn(text, BLANKS);
    if (!isdigit((unsigned char)*text)) return false;

    char *end = NULL;
    *value = strtoull(text, &end, 10);
    if (strncmp(end, " kB", 3) == 0) *value = mul_sat(*value, KIB);
    return true;
}

bool procfs_number(const char *folder, const char *name, size_t index, size_t *value) {
    FILE *file = procfs_open(folder, name);
    if (!file) return false;

    char line[128];
    const char *word = fgets(line, sizeof line, file);
    fclose(file);

    for (; word && index > 0; index--) word = strchr(word + strspn(word, BLANKS), ' ');
    return word && read_number(word, value);
}

bool procfs_field(const char *folder, const char *name, const char *key, size_t *value) {
    FILE *file = procfs_open(folder, name);
    if (!file) return false;

    char line[256];
    size_t length = strlen(key);
    bool found = false;

    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, length) == 0 && isblank((unsigned char)line[length]) &&
                read_number(line + length, value);

    fclose(file);
    return found;
}
