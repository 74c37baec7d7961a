/* os.h: the calls that differ between Linux and macOS. */
#ifndef SNUG_BASE_OS_H
#define SNUG_BASE_OS_H

#include <pthread.h>

#include "base/size.h"

/* On a clock that never goes back. */
double os_seconds(void);

uint64_t os_random(void);

/* Zeroed, on huge pages where the system grants them, and with every page touched. */
void *os_memory_reserve(size_t bytes, Error *err);
void os_memory_release(void *memory, size_t bytes);

/* Hands the heap's free pages back, after start-up work that used it. */
void os_heap_trim(void);

/* Stacks are part of the plan, so every thread names its size. Signals stay with the caller. */
bool os_thread_start(pthread_t *thread, size_t stack_bytes, void *(*run)(void *), void *argument,
                     Error *err);

/* Whether the other end has closed a socket, without reading from it. */
bool os_socket_peer_left(int socket);

/* The CPUs that this process may run on. */
uint32_t os_cpus_allowed(void);

/* Whether this is an Arm CPU with the dot-product extension. */
bool os_has_arm_dot_product(void);

/* The running program's absolute path, with links resolved. */
bool os_program_path(char *path, size_t size);

/* Physical memory, for systems without /proc. */
size_t os_memory_installed(void);

#endif
