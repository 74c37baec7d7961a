/* os_disk.h: the calls about files that differ between Linux and macOS. */
#ifndef SNUG_BASE_OS_DISK_H
#define SNUG_BASE_OS_DISK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

uint64_t os_modified_nanoseconds(const struct stat *status);

/* Whether the files in a folder take memory that the system cannot get back, as on tmpfs. */
bool os_folder_is_in_memory(const char *path);

/* Starts writing a file out, so that its pages do not pile up against a memory limit. */
void os_file_let_go(int descriptor);

#endif
