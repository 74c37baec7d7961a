#include "base/os.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#include <sys/sysctl.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#ifdef __GLIBC__
#include <malloc.h>

/* By default each thread's heap maps 64 MiB, which an address-space limit counts. */
__attribute__((constructor)) static void use_one_heap(void) {
    mallopt(M_ARENA_MAX, 1);
}
#endif

double os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

uint64_t os_random(void) {
    uint64_t value = 0;
    CHECK(getentropy(&value, sizeof value) == 0);
    return value;
}

void *os_memory_reserve(size_t bytes, Error *err) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        error_set(err, ERROR_DOES_NOT_FIT,
                  "the system refused %s of memory (%s); free some, or pass a smaller --memory",
                  size_text(bytes).text, strerror(errno));
        return NULL;
    }

#ifdef MADV_HUGEPAGE
    (void)madvise(memory, bytes, MADV_HUGEPAGE);
#endif

    volatile uint8_t *pages = memory;
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t at = 0; at < bytes; at += page_bytes) pages[at] = 0;
    return memory;
}

void os_memory_release(void *memory, size_t bytes) {
    CHECK(munmap(memory, bytes) == 0);
}

void os_heap_trim(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

bool os_thread_start(pthread_t *thread, size_t stack_bytes, void *(*run)(void *), void *argument,
                     Error *err) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);

    if (code == 0) return true;
    return fail(err, "cannot start a thread (%s); raise the process limit or lower --threads",
                strerror(code));
}

bool os_socket_peer_left(int socket) {
#ifdef POLLRDHUP
    struct pollfd watch = {.fd = socket, .events = POLLRDHUP};
    return poll(&watch, 1, 0) > 0;
#else
    char byte;
    ssize_t got = recv(socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    return got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
#endif
}

uint32_t os_cpus_allowed(void) {
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return (uint32_t)CPU_COUNT(&allowed);
#endif
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (uint32_t)online : 1;
}

bool os_has_arm_dot_product(void) {
#ifdef __APPLE__
    int has = 0;
    size_t size = sizeof has;
    return sysctlbyname("hw.optional.arm.FEAT_DotProd", &has, &size, NULL, 0) == 0 && has;
#elif defined(__linux__) && defined(__aarch64__)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
    return false;
#endif
}

bool os_program_path(char *path, size_t size) {
    char link[PATH_MAX] = "/proc/self/exe";
#ifdef __APPLE__
    uint32_t length = sizeof link;
    if (_NSGetExecutablePath(link, &length) != 0) return false;
#endif
    return size >= PATH_MAX && realpath(link, path);
}

size_t os_memory_installed(void) {
    return mul_sat((size_t)sysconf(_SC_PHYS_PAGES), (size_t)sysconf(_SC_PAGESIZE));
}
