#include "plan/cgroup.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "plan/procfs.h"

/* v1 says "no limit" with a number just under 2^63. */
#define NO_LIMIT_FROM ((size_t)1 << 62)

typedef struct Group {
    Path folder;
    size_t top_length; /* Of the mount point, above which there are no ancestors to read. */
} Group;

static bool list_has(const char *list, const char *item) {
    size_t length = strlen(item);

    for (const char *at = list; at; at = strchr(at, ',')) {
        if (*at == ',') at++;
        if (strncmp(at, item, length) == 0 && (at[length] == ',' || at[length] == '\0'))
            return true;
    }
    return false;
}

/* Lines are "ID:CONTROLLERS:PATH". v2 has no controllers, which `controller` "" matches. */
static bool find_membership(const char *root, const char *controller, Path *path) {
    FILE *file = procfs_open(root, "proc/self/cgroup");
    if (!file) return false;

    char line[sizeof path->text];
    bool found = false;

    while (!found && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (!rest || !list_has(controllers, controller)) continue;

        snprintf(path->text, sizeof path->text, "%s", strsep(&rest, "\n"));
        found = true;
    }

    fclose(file);
    return found;
}

typedef struct Mount {
    const char *shown_group; /* A container is shown only a part of the tree. */
    const char *point;
    const char *type;
    const char *options;
} Mount;

/* Lines are "ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS". */
static bool parse_mount(char *line, Mount *mount) {
    char *tail = strstr(line, " - ");
    if (!tail) return false;
    tail += strlen(" - ");

    for (int skipped = 0; skipped < 3; skipped++) strsep(&line, " ");
    mount->shown_group = strsep(&line, " ");
    mount->point = strsep(&line, " ");

    mount->type = strsep(&tail, " ");
    strsep(&tail, " ");
    mount->options = strsep(&tail, "\n");
    return mount->point && mount->options;
}

static bool mount_serves(const Mount *mount, const char *controller) {
    if (!*controller) return strcmp(mount->type, "cgroup2") == 0;
    return strcmp(mount->type, "cgroup") == 0 && list_has(mount->options, controller);
}

static const char *path_below(const char *path, const char *ancestor) {
    size_t length = strcmp(ancestor, "/") == 0 ? 0 : strlen(ancestor);
    bool is_below = strncmp(path, ancestor, length) == 0 && path[length] == '/';
    return is_below && !strstr(path, "/..") ? path + length : "";
}

static bool find_group(const char *root, const char *controller, Group *group) {
    Path membership;
    if (!find_membership(root, controller, &membership)) return false;

    FILE *file = procfs_open(root, "proc/self/mountinfo");
    if (!file) return false;

    char line[2 * sizeof membership.text];
    bool found = false;

    while (!found && fgets(line, sizeof line, file)) {
        Mount mount;
        if (!parse_mount(line, &mount) || !mount_serves(&mount, controller)) continue;

        Error ignored;
        group->top_length = strlen(root) + strlen(mount.point);
        found = path_format(&group->folder, &ignored, "%s%s%s", root, mount.point,
                            path_below(membership.text, mount.shown_group));
    }

    fclose(file);
    return found;
}

static bool go_to_parent(Group *group) {
    char *slash = strrchr(group->folder.text + group->top_length, '/');
    if (slash) *slash = '\0';
    return slash != NULL;
}

typedef struct MemoryFiles {
    const char *controller;
    const char *limits[2];
    const char *usage;
    const char *caches[2];
} MemoryFiles;

static const MemoryFiles memory_versions[] = {
    /* Past memory.high a group is not killed, but throttled to a crawl. */
    {"", {"memory.max", "memory.high"}, "memory.current", {"inactive_file", "active_file"}},
    {"memory",
     {"memory.limit_in_bytes"},
     "memory.usage_in_bytes",
     {"total_inactive_file", "total_active_file"}},
};

static size_t group_room(const char *folder, const MemoryFiles *files, size_t own_bytes) {
    size_t limit = SIZE_MAX;
    for (size_t i = 0, value = 0; i < COUNT(files->limits) && files->limits[i]; i++)
        if (procfs_number(folder, files->limits[i], 0, &value)) limit = min_size(limit, value);
    if (limit >= NO_LIMIT_FROM) return SIZE_MAX;

    size_t used = 0;
    procfs_number(folder, files->usage, 0, &used);
    for (size_t i = 0, cached = 0; i < COUNT(files->caches); i++)
        if (procfs_field(folder, "memory.stat", files->caches[i], &cached))
            used = sub_sat(used, cached);

    return sub_sat(limit, sub_sat(used, own_bytes));
}

static size_t tightest_room(const char *root, size_t own_bytes, Path *folder) {
    size_t least = SIZE_MAX;

    for (size_t i = 0; i < COUNT(memory_versions); i++) {
        const MemoryFiles *files = &memory_versions[i];
        Group group;

        for (bool more = find_group(root, files->controller, &group); more;
             more = go_to_parent(&group)) {
            size_t room = group_room(group.folder.text, files, own_bytes);
            if (room < least) *folder = group.folder;
            least = min_size(least, room);
        }
    }
    return least;
}

size_t cgroup_memory_room(const char *root, size_t own_bytes) {
    Path folder;
    return tightest_room(root, own_bytes, &folder);
}

uint64_t cgroup_memory_id(const char *root) {
    Path folder = {""};
    struct stat status;
    tightest_room(root, 0, &folder);
    return stat(folder.text, &status) == 0 ? status.st_ino : 0;
}

static size_t group_cpus(const char *folder) {
    size_t quota = 0;
    size_t period = 0;

    bool limited = (procfs_number(folder, "cpu.max", 0, &quota) &&
                    procfs_number(folder, "cpu.max", 1, &period)) ||
                   (procfs_number(folder, "cpu.cfs_quota_us", 0, &quota) &&
                    procfs_number(folder, "cpu.cfs_period_us", 0, &period));
    return limited && period > 0 ? max_size(quota / period, 1) : SIZE_MAX;
}

uint32_t cgroup_cpu_quota(const char *root) {
    static const char *const controllers[] = {"", "cpu"};
    size_t cpus = UINT32_MAX;

    for (size_t i = 0; i < COUNT(controllers); i++) {
        Group group;
        for (bool more = find_group(root, controllers[i], &group); more;
             more = go_to_parent(&group))
            cpus = min_size(cpus, group_cpus(group.folder.text));
    }
    return (uint32_t)cpus;
}
