#include "base/os_disk.h"

#include <fcntl.h>

#ifdef __linux__
#include <linux/magic.h>
#include <sys/vfs.h>
#endif

uint64_t os_modified_nanoseconds(const struct stat *status) {
#ifdef __APPLE__
    struct timespec time = status->st_mtimespec;
#else
    struct timespec time = status->st_mtim;
#endif
    return (uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec;
}

bool os_folder_is_in_memory(const char *path) {
#ifdef __linux__
    struct statfs disk;
    return statfs(path, &disk) == 0 && (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC);
#else
    (void)path;
    return false;
#endif
}

void os_file_let_go(int descriptor) {
#ifdef POSIX_FADV_DONTNEED
    (void)posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
#else
    (void)descriptor;
#endif
}
