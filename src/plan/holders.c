#include "plan/holders.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "plan/procfs.h"

void holder_read_name(Holder *holder) {
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%zu", holder->pid);
    FILE *file = procfs_open(folder, "comm");
    if (!file) return;

    for (size_t i = 0; i < sizeof holder->name - 1; i++) {
        int c = fgetc(file);
        if (c == EOF || c == '\n') break;
        holder->name[i] = (char)(c >= ' ' && c <= '~' ? c : '?');
    }
    fclose(file);
}

static bool read_holder(const char *entry, Holder *holder) {
    *holder = (Holder){.pid = strtoul(entry, NULL, 10)};
    if (holder->pid == 0 || holder->pid == (size_t)getpid()) return false;

    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%zu", holder->pid);
    holder_read_name(holder);
    return procfs_field(folder, "status", "VmRSS:", &holder->resident_bytes);
}

size_t holders_insert(Holder *holders, size_t count, size_t capacity, Holder holder) {
    size_t at = count < capacity ? count++ : capacity;

    for (; at > 0 && holder.resident_bytes > holders[at - 1].resident_bytes; at--)
        if (at < capacity) holders[at] = holders[at - 1];
    if (at < capacity) holders[at] = holder;
    return count;
}

size_t holders_query(Holder *holders, size_t capacity) {
    DIR *processes = opendir("/proc");
    if (!processes) return 0;

    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        Holder holder;
        if (read_holder(entry->d_name, &holder))
            count = holders_insert(holders, count, capacity, holder);
    }

    closedir(processes);
    return count;
}
